"""Finding the smallest heap that serves a workload."""
