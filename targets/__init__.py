"""Data: one folder for each CPU, with its description and start-up code."""
