"""Comparing a profile with the trace of the run that it describes."""
