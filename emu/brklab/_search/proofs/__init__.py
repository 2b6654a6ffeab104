"""Proofs: every path of one call, on each of a few heaps."""
