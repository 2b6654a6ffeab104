"""The symbolic engine: it follows one call down every path, with some numbers left open.

It gives no verdict on a fault. Each path comes with numbers that take it, for the exact engine.
"""
