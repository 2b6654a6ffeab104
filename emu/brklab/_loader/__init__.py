"""From what the user named to a `GuestSpec`: its image, its allocator and its memory."""
