"""From what the user named to a `Guest`: its image, its allocator and its memory."""
