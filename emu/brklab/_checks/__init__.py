"""The model of live blocks, and the rules: plain Python over events."""
