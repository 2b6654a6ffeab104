"""The strings and stacks of a run, each kept once and referred to by number."""

from brklab._trace.events import Site, Stack


class Texts:
    """String 0 and stack 0 are empty. A frame is two strings: its function and its place."""

    def __init__(self) -> None:
        self._strings = {"": 0}
        self._stacks: dict[Stack, int] = {(): 0}

    def string(self, text: str) -> int:
        return self._strings.get(text) or self._strings.setdefault(text, len(self._strings))

    def stack(self, stack: Stack) -> int:
        return self._stacks.setdefault(stack, len(self._stacks))

    def listed(self) -> tuple[list[str], list[list[int]]]:
        sites = dict.fromkeys(site for stack in self._stacks for site in stack)
        frames = {site: [self.string(part) for part in _frame(site)] for site in sites}
        stacks = map(_up_to_main, self._stacks)
        parts = [[part for site in stack for part in frames[site]] for stack in stacks]
        return list(self._strings), parts


def _up_to_main(stack: Stack) -> Stack:
    """The start-up code that called `main` is the same in every stack."""
    ends = [depth for depth, site in enumerate(stack, 1) if site.function == "main"]
    return stack[: ends[-1]] if ends else stack


def _frame(site: Site) -> tuple[str, str]:
    if site.file:
        return site.function or "?", f"{site.file}:{site.line}" if site.line else site.file
    return f"{site.function}+{site.offset:#x}" if site.function else "?", f"{site.pc:#x}"
