"""What Plan 9 and Go do differently on each CPU, read from `targets/NAME/plan9.toml`."""

from functools import cache

import msgspec

from brklab._image.target import targets_folder


class Counter(msgspec.Struct, frozen=True):
    instructions: tuple[str, ...]
    low: str
    high: str


class GoAbi(msgspec.Struct, frozen=True):
    """`closure` is the register that points at a closure's variables.

    The running goroutine is in register `g`, or else two loads from the address that `g_load`
    captures. `store` matches a store to a variable: it captures the `address`, or the offset of
    the `literal` that holds it. `unfit` captures a build setting that this CPU cannot run, and
    `environment` has the right ones.
    """

    closure: str = ""
    store: str = ""
    g: str = ""
    g_load: str = ""
    unfit: str = ""
    remedy: str = ""
    environment: dict[str, str] = {}


class Abi(msgspec.Struct, frozen=True):
    """`fault_address` is the word that introduces the address in a fault's note."""

    ureg: tuple[str, ...]
    flags: str
    user_flags: int
    fault_address: str
    go: GoAbi = GoAbi()
    counter: Counter | None = None
    rewrite_exclusives: bool = False


@cache
def plan9_abi(target_name: str) -> Abi:
    path = targets_folder() / target_name / "plan9.toml"
    return msgspec.toml.decode(path.read_bytes(), type=Abi)
