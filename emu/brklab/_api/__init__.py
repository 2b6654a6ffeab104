"""The functions that the package exports: one module for each command."""
