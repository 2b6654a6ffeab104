"""What `compare` shows: one table, and a page of plots."""
