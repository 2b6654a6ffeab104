"""Heap profiles in the legacy text format."""
