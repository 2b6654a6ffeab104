"""The work behind the pytest plugin. None of it is imported until a test asks for it."""
