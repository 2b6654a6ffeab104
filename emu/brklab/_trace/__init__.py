"""Events, and the files that hold calls: scripts, cases, Go logs and traces."""
