"""The one exception that brklab raises on purpose."""


class BrklabError(Exception):
    """Bad input or usage. A guest's bug is never an exception: it is a returned finding."""

    def __str__(self) -> str:
        """Messages quote users' files, whose control characters must not reach a terminal."""
        from brklab._text import printable_lines

        return printable_lines(super().__str__())
