"""Data: the C that runs inside the emulator."""
