"""The emulated CPU and its memory: the only code that touches Unicorn."""
