"""What a program needs that was written for a board, and loops for ever."""
