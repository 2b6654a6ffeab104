"""`leak`: blocks that nothing points to when a program ends, grouped by where they were made."""

from collections.abc import Collection, Iterator
from functools import cache

from brklab._checks.catalog import CHECKS
from brklab._checks.findings import Places, places_of
from brklab._checks.heap import Violation
from brklab._image.libraries import own_frames
from brklab._text import count
from brklab._trace.blocks import Block

_BLOCKS_LISTED = 200


def leaks(lost: list[Block], pointed_to: Collection[Block]) -> Iterator[Violation]:
    """Some are `pointed_to` by other lost blocks, and may only be their consequence."""
    groups: dict[Places, list[Block]] = {}
    places = cache(lambda stack: places_of(own_frames(stack), CHECKS["leak"].frames))
    for block in sorted(lost, key=lambda block: block.made.step):
        groups.setdefault(places(block.made.stack), []).append(block)

    def urgency(blocks: list[Block]) -> tuple[bool, int]:
        return all(block in pointed_to for block in blocks), -sum(block.size for block in blocks)

    for blocks in sorted(groups.values(), key=urgency):
        first, (is_indirect, size) = blocks[0], urgency(blocks)
        which = "The first is" if len(blocks) > 1 else "It is"
        yield Violation(
            "leak",
            f"{'only leaked blocks point' if is_indirect else 'nothing points'} to "
            f"{count(-size, 'byte')} in {count(len(blocks), 'block')}",
            own_frames(first.made.stack) or (first.made.entry,),
            "allocated here",
            (f"{which} {first.name}, at {first.start:#x}, from step {first.made.step}.",),
            address=first.start,
            blocks=tuple(blocks[:_BLOCKS_LISTED]),
        )
