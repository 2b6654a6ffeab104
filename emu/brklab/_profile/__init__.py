"""Heap and CPU profiles: the model, its readers and writers, the checker and the repairs."""
