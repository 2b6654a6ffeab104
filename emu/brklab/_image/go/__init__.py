"""What Go's function table says about a program's code."""
