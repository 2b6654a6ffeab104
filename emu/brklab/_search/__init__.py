"""Searching for faults: sweep, fuzz, explore, shrink and verify, on one core or many."""
