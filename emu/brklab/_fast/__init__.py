"""The fast engine: batches of cases, run inside the guest by `guest/driver/driver.c`.

It only flags suspects. Every verdict comes from the exact engine.
"""
