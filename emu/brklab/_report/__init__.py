"""Results and traces, rendered. Nothing here runs a guest."""
