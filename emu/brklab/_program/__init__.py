"""Whole programs, which make their own allocator calls."""
