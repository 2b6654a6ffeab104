"""Which functions make up an allocator, which arguments they take and what they promise."""
