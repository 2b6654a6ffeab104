"""The cases that a search tries: fixed, random, mutated or enumerated."""
