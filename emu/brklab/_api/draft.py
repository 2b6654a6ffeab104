"""Turning guessed calls into an adapter that works, by trying each on the allocator."""

from contextlib import suppress
from itertools import product

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.adapter import Adapter, Functions
from brklab._allocator.guess import UNKNOWN, UNKNOWN_POINTER, Guess, Guesses
from brklab._allocator.resolve import find_allocator
from brklab._errors import BrklabError
from brklab._image.model import CType, Image
from brklab._loader.guest import guest_of
from brklab._process.caller import SCRATCH_SIZE
from brklab._process.trial import Trial

STATE = "heap_state"
"""The variable that a draft defines for a heap's structure, if that is too large for `scratch`."""
_NUMBERS_TO_TRY = 64, 0, 16
_INITS_TO_TRY = 4
_SOME_BLOCK_SIZE, _LEAST_BLOCK_SIZE = 48, 4


class Draft(Struct, frozen=True):
    """`unknowns` say which values nothing could tell. It `works` if it was seen to give a block."""

    adapter: Adapter
    unknowns: tuple[str, ...] = ()
    works: bool = False


def needs_state(guesses: Guesses) -> int:
    """The size of the caller's structure, if `scratch` cannot hold it."""
    size = guesses.context.reach if guesses.context else 0
    return size if size > SCRATCH_SIZE else 0


def _success(result: CType | None) -> str:
    return "" if result is None else " == true" if result.spelling == "_Bool" else " == 0"


def _text(guess: Guess, context: str, number: int = 0) -> str:
    spelled = {"context": context, UNKNOWN: str(number), UNKNOWN_POINTER: "NULL"}
    arguments = ", ".join(spelled.get(each, each) for each in guess.arguments)
    return f"{guess.name}({arguments}){_success(guess.result) * ('out' in guess.arguments)}"


def _draft(image: Image, guesses: Guesses, init: Guess | None, number: int) -> Draft:
    # An init call that takes the context fills in a structure that its caller owns.
    returned = bool(guesses.context and init and "context" not in init.arguments)
    owned = f"&{STATE}" if STATE in image.symbols else "scratch"
    calls = {k: _text(g, "context" if returned else owned) for k, g in guesses.functions.items()}
    unknowns = [each for guess in guesses.functions.values() for each in guess.unknowns]
    adapter = Adapter(contract="heap", alignment=8, functions=Functions(**calls))
    if init:
        adapter = replace(adapter, init=("context = " * returned + _text(init, owned, number),))
        unknowns[:0] = init.unknowns
    if init and "block_size" in init.arguments:
        adapter = replace(adapter, block_size=_SOME_BLOCK_SIZE)
    elif "size" not in guesses.functions["alloc"].arguments:
        adapter = replace(adapter, block_size=_LEAST_BLOCK_SIZE)
        unknowns.append("the size of its blocks")
    return Draft(adapter, tuple(unknowns))


def _tried(image: Image, draft: Draft) -> Draft:
    """With all that a trial shows: the init call's status, the alignment, and a least size."""
    adapter = draft.adapter
    with suppress(BrklabError):
        untried = replace(adapter, functions=replace(adapter.functions, self_check=None))
        trial = Trial(guest_of(image, find_allocator(image, untried)))
        if not trial.serves_any():
            return draft
        for function, status in trial.caller.statuses.items():
            kind = function.unchecked_status
            if kind and status <= 1 and adapter.init and function.name in adapter.init[0]:
                value = "true" if kind.spelling == "_Bool" and status else status
                adapter = replace(adapter, init=(f"{adapter.init[0]} == {value}",))
        adapter = replace(adapter, alignment=min(trial.least_alignment(), 8))
        if trial.asserts_against(0):
            adapter = replace(adapter, min_size=1)
        return replace(draft, adapter=adapter, works=True)
    return draft


def best_draft(image: Image, guesses: Guesses) -> Draft:
    """The first that works, or else the likeliest."""
    inits = [*guesses.inits[:_INITS_TO_TRY], None]
    drafts = dict.fromkeys(
        _draft(image, guesses, *each) for each in product(inits, _NUMBERS_TO_TRY)
    )
    tried = (_tried(image, draft) for draft in drafts)
    return next((draft for draft in tried if draft.works), next(iter(drafts)))
