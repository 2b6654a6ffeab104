"""What a guest's traps reach: the break, and the systems that whole programs need."""
