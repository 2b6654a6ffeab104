"""The allocator's calls as C, for the batch driver's macros."""

from collections.abc import Iterator

from brklab._allocator.call import FIXED, Function, Role
from brklab._allocator.go import ARGUMENT_LIMIT
from brklab._allocator.model import Allocator
from brklab._fast.batch import FORM_NAMES, KINDS, REALLOCARRAY
from brklab._machine.convention import GoConvention
from brklab._trace.forms import FORMS, OPERATORS, throws
from brklab._trace.ops import CALLS, OPERATIONS
from brklab._words import WORD_MAX

_OPS = tuple(op for op in CALLS if op in KINDS)


def functions_of(allocator: Allocator) -> dict[str, Function | None]:
    """All that the driver may call, by operation or by form."""
    # The judge holds only a heap to its usable size.
    usable_size = allocator.usable_size if allocator.contract == "heap" else None
    queries = {"usable_size": usable_size, "self_check": allocator.self_check}
    # A search makes only the forms that the allocator has, but frees by any ending.
    wanted = (name for name, form in FORMS.items() if name in allocator.forms or form.op == "free")
    forms = {name: allocator.function(FORMS[name].op, name) for name in wanted}
    return {op: allocator.functions.get(op) for op in _OPS} | queries | forms


def _argument(key: str, role: Role | int) -> str:
    if isinstance(role, int):
        return f"{role}u"
    operation = FORMS.get(key) or next((OPERATIONS[op] for op in _OPS if op == key), None)
    if role == "alignment" and operation and "alignment" not in operation.operands:
        return "alignment_of(ref)" if operation.takes_block else "ALIGNMENT"
    spellings = {"out": "(u32)&out", "old_size": "column(SIZE)[ref]"}
    return f"control[ROLE_{role.upper()}]" if role in FIXED else spellings.get(role, role)


def _returned(key: str, function: Function) -> str:
    address = f"control[FUNCTION_{key.upper()}]"
    arguments = [_argument(key, role) for role in function.arguments]
    if isinstance(go := function.convention, GoConvention):
        padded = [*arguments, *["0"] * ARGUMENT_LIMIT][:ARGUMENT_LIMIT]
        return f"call_go({address}, {go.result_at}, {', '.join(padded)}, control[GOROUTINE])"
    types = ",".join("uint64_t" if kind.size > 4 else "u32" for _, kind in function.typed)
    call = f"((u32(*)({types or 'void'})){address})({', '.join(arguments)})"
    return call if function.mask in (0, WORD_MAX) else f"({call} & {function.mask}u)"


def _call(key: str, function: Function) -> str:
    """An expression for the block that the call gives, or for its answer."""
    call = _returned(key, function)
    passed = f"{call} == {function.passes}u"
    if key == "self_check":
        return call if function.passes is None else f"({passed})"
    if "out" in function.arguments:
        call = f"({{ u32 out = 0; (void){call}; out; }})"
        if function.passes is not None:
            call = f"({{ u32 out = 0; {passed} ? out : 0; }})"
    elif function.passes is not None:
        call = f"require({passed})"
    if "old_size" in function.arguments:
        call = f"(pointer ? {call} : (note(SKIPPED), 0))"
    return f"never_null({call})" if throws(function.form) else call


def call_macros(allocator: Allocator, first_word: int) -> Iterator[str]:
    """The fixed roles, and then the functions' addresses, are control words from `first_word`."""
    functions = functions_of(allocator)
    names = [f"ROLE_{role}" for role in FIXED] + [f"FUNCTION_{key}" for key in functions]
    yield from (f"{name.upper()}={word}" for word, name in enumerate(names, first_word))
    calls = {key: _call(key, function) for key, function in functions.items() if function}
    yield from (f"CALL_{op.upper()}={calls.get(op, 0)}" for op in (*_OPS, "usable_size"))
    yield f"SELF_CHECK_PASSES={calls.get('self_check', 1)}"
    yield f"HAS_USABLE_SIZE={int('usable_size' in calls)}"
    forms = [name for name in FORM_NAMES[1:] if name in calls]
    choices = "".join(f"form == {FORM_NAMES.index(name)} ? {calls[name]} : " for name in forms)
    yield f"CALL_FORM=({choices}0)"
    yield f"REALLOCARRAY={REALLOCARRAY}"
    yield f"FIRST_OPERATOR={min(map(FORM_NAMES.index, OPERATORS.values()))}"
    yield f"ALIGNMENT={allocator.alignment}u"
