"""The exact engine: one call at a time, with real traps. Every verdict on a case comes from it."""
