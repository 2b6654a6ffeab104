"""The one exception that brklab raises on purpose."""


class BrklabError(Exception):
    """Bad input or usage. A guest's bug is never an exception: it is a returned finding."""
