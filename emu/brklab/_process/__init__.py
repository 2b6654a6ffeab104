"""A `Guest` on a machine: its memory, its traps, and the events that they give rise to."""
