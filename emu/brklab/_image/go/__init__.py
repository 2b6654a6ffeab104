"""Go programs: building one on a patched runtime, and what its function table says."""
