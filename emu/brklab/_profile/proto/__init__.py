"""Heap and CPU profiles in profile.proto."""
