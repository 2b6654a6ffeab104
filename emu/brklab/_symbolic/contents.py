"""What memory holds along one path: a log of its stores, over the snapshot.

Which store a load reads from is one of the path's decisions, so the solver needs no arrays.
"""

from collections import defaultdict
from functools import reduce
from typing import Literal, NamedTuple

from brklab._symbolic.effort import Effort
from brklab._symbolic.path import Path
from brklab._symbolic.snapshot import Bounds, Snapshot
from brklab._symbolic.terms import (
    Term,
    Value,
    add,
    and_,
    choose,
    eq,
    inside,
    joined,
    lt,
    mask,
    meets,
    mul,
    ones,
    or_,
    shl,
    shr,
    stale,
    sub,
)


class Store(NamedTuple):
    """It lies within `bounds`, and is not empty. A fill repeats one byte, and a copy's value is
    the address of its source, which lies within `source`.
    """

    order: int
    kind: Literal["value", "fill", "copy"]
    address: Value
    size: Value
    value: Value
    bounds: Bounds
    source: Bounds = 0, 0


def overlap(a: Bounds, b: Bounds) -> bool:
    return a[0] < b[1] and b[0] < a[1]


def narrowed(bounds: Bounds, address: Value, size: Value) -> Bounds:
    """The bounds of an access, if its address or its size says more."""
    if isinstance(address, Term):
        return bounds
    return address, address + size if isinstance(size, int) else bounds[1]


def _newer_first(newer: tuple[Value, Value], older: tuple[Value, Value]) -> tuple[Value, Value]:
    """Each is whether a store hits, and what it leaves if it does."""
    return or_(newer[0], older[0]), choose(newer[0], newer[1], older[1])


class Contents:
    def __init__(self, snapshot: Snapshot, path: Path, effort: Effort) -> None:
        self._snapshot, self._path, self._effort = snapshot, path, effort
        self.stores: list[Store] = []
        # Most stores are of a few bytes at a known address, and are filed under their words.
        self._by_word = defaultdict[int, list[Store]](list)
        self._others: list[Store] = []

    def add(
        self,
        kind: Literal["value", "fill", "copy"],
        address: Value,
        size: Value,
        value: Value,
        bounds: Bounds,
        source: Bounds = (0, 0),
    ) -> None:
        bounds = narrowed(bounds, address, size)
        self.stores.append(
            store := Store(len(self.stores), kind, address, size, value, bounds, source)
        )
        if kind == "value" and isinstance(address, int):
            for word in range(address >> 2, bounds[1] + 3 >> 2):
                self._by_word[word].append(store)
        else:
            self._others.append(store)

    def _candidates(self, address: Value, bounds: Bounds) -> list[Store]:
        if isinstance(address, Term) or address >> 2 != bounds[1] - 1 >> 2:
            return self.stores
        filed = self._by_word.get(address >> 2, [])
        return sorted(filed + self._others) if filed and self._others else filed or self._others

    def load(self, address: Value, size: int, bounds: Bounds, before: int | None = None) -> Value:
        """As memory was `before` the store of that order."""
        path, bounds = self._path, narrowed(bounds, address, size)
        if size not in (1, 2, 4) or not path.decide(eq(and_(address, size - 1), 0)):
            return self._in_pieces(address, size, bounds, before)
        candidates = self._candidates(address, bounds)
        self._effort.spend(Effort.OF_STORE_SEEN * len(candidates))
        for store in reversed(candidates):
            if not overlap(store.bounds, bounds) or (before is not None and store.order >= before):
                continue
            if not path.decide(meets(address, size, store.address, store.size)):
                continue
            offset = sub(address, store.address)
            if not path.decide(inside(offset, size, 0, store.size)):
                return self._in_pieces(address, size, bounds, before)
            if store.kind == "fill":
                return mul(store.value, mask(8 * size) // 0xFF)
            if store.kind == "copy":
                return self.load(add(store.value, offset), size, store.source, store.order)
            return and_(shr(store.value, 8 * path.pin(offset)), mask(8 * size))
        return self._original(address, size)

    def any_byte(self, address: Value, bounds: Bounds, before: int | None = None) -> Value:
        """Like `load`, but with no decisions: one term stands for the byte at every address."""
        sources: list[tuple[Value, Value]] = []
        for store in reversed(self.stores[:before]):
            offset, value = sub(address, store.address), store.value
            if not overlap(store.bounds, bounds) or (hits := lt(offset, store.size)) == 0:
                continue
            if store.kind == "copy":
                value = self.any_byte(add(value, offset), store.source, store.order)
            elif store.kind == "value":
                within = and_(offset, mask((ones(store.size) - 1).bit_length()))
                value = and_(shr(value, mul(within, 8)), 0xFF)
            self._effort.spend(Effort.OF_QUESTION)
            sources.append((hits, value))
        return joined(_newer_first, [*sources, (1, self.original_byte(address))])[1]

    def original_byte(self, address: Value) -> Value:
        return stale(address, 1) if isinstance(address, Term) else self._snapshot.read(address, 1)

    def _in_pieces(self, address: Value, size: int, bounds: Bounds, before: int | None) -> Value:
        piece = 4 if size > 4 and not size % 4 else 1
        values = (
            shl(self.load(add(address, at), piece, bounds, before), 8 * at, max(8 * size, 32))
            for at in range(0, size, piece)
        )
        return reduce(or_, values)

    def _original(self, address: Value, size: int) -> Value:
        """An open address has a path for each run of equal values, and not for each address."""
        at = self._path.value(address)
        if isinstance(address, Term):
            run, is_data = self._snapshot.run_at(at, size)
            self._path.decide(inside(address, size, *run))
            if is_data:
                return stale(address, size)
        return self._snapshot.read(at, size)
