"""Which arguments and results the call under each key of an adapter may have."""

from brklab._allocator.call import FIGURES, PER_CALL, Function
from brklab._allocator.signature import Signature
from brklab._errors import BrklabError
from brklab._trace.forms import FORMS
from brklab._trace.ops import CALLS, OPERATIONS, Operation

OPERATION_OF_KEY: dict[str, Operation] = {op: OPERATIONS[op] for op in CALLS} | {**FORMS}
_MUST_TAKE = {key: operation.roles for key, operation in OPERATION_OF_KEY.items()}
_MUST_TAKE["usable_size"] = ("pointer",)
_MAY_TAKE = {
    "alloc": ("size", "alignment"),
    "calloc": ("alignment",),
    "realloc": ("old_size", "alignment"),
    "free": ("size", "alignment"),
    "init": ("alignment",),
}


def check_signature(key: str, signature: Signature, *, fixed_blocks: bool) -> None:
    """Of the roles that differ from call to call, each key takes only its own."""
    arguments, operation = signature.arguments, OPERATION_OF_KEY.get(key)
    gives = signature.gives_context or (operation is not None and operation.gives == "block")
    gives |= key in FIGURES
    needed = () if key == "alloc" and fixed_blocks else _MUST_TAKE.get(key, ())
    allowed = *needed, *_MAY_TAKE.get(key, ()), *["out"] * gives
    for role in PER_CALL:
        if role in needed and role not in arguments:
            advice = "; for a pool of equal blocks, set `block_size`" * (key == "alloc")
            raise BrklabError(f"the call must take `{role}`{advice}")
        if role in arguments and role not in allowed:
            raise BrklabError(f"this call has no `{role}` to pass")
    if "block_size" in arguments and not fixed_blocks:
        raise BrklabError("the call takes `block_size`, and that key is not set")
    if signature.gives_context and key != "init":
        raise BrklabError("only an init call gives the context")
    if signature.word is not None and not (key in FIGURES and "out" in arguments):
        raise BrklabError("only a statistics call picks a word; write it like my_stats(out)[2]")
    if signature.passes is None:
        return
    if gives and "out" not in arguments:
        raise BrklabError(
            "a call that returns a status must give its result through `out`; "
            "write it like my_alloc(out, size) == 0"
        )
    if not gives and key not in ("init", "free", "self_check"):
        raise BrklabError("this call has no status to compare with")


def check_prototype(function: Function) -> None:
    """Against the debug information, where there is any."""
    if (prototype := function.prototype) is None:
        return
    if len(parameters := prototype.parameters) > len(function.arguments):
        names = ", ".join(name or kind.name for name, kind in parameters)
        raise BrklabError(f"{function.name} takes {len(parameters)} arguments: {names}")
    if function.passes is not None and prototype.result is None:
        raise BrklabError(f"{function.name} returns nothing, so it has no status to compare with")
