"""As much of Plan 9 as Go's runtime and standard library need, on one emulated CPU."""
