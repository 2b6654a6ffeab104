"""Running guests: programs, scripted calls on the exact engine, batches on the fast one."""
