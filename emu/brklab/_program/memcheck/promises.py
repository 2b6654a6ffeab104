"""The bytes that each of the C library's string and memory functions must touch."""

from collections.abc import Callable, Iterable

from brklab._machine.memory import Memory

_R, _W, _WIDE = False, True, 4
_FIRST_LOOK, _LONGEST = 256, 64 << 20

Touched = Iterable[tuple[int, int, bool]]
"""Each address and size, and whether it is written."""


class Promises:
    """What each function touches, given its arguments. The methods have the functions' names."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def _through(self, address: int, stop: bytes = b"\0", limit: int = _LONGEST) -> int:
        """How many bytes there are up to the end of the first `stop`, or else the limit."""
        base, end, data, _ = self._memory.holding(address, 1)
        start, limit = address - base, min(limit, _LONGEST, end - address)
        found = data.find(stop, start, start + limit)
        while found >= 0 and (found - start) % len(stop):
            found = data.find(stop, found + 1, start + limit)
        return limit if found < 0 else found - start + len(stop)

    def _text(self, address: int, limit: int = _LONGEST, unit: int = 1) -> bytes:
        return self._memory.read(address, self._through(address, bytes(unit), limit))

    def strlen(self, text: int, *_: int) -> Touched:
        return [(text, self._through(text), _R)]

    def strnlen(self, text: int, limit: int, *_: int) -> Touched:
        return [(text, self._through(text, limit=limit), _R)]

    def memchr(self, start: int, byte: int, limit: int, *_: int) -> Touched:
        return [(start, self._through(start, bytes([byte & 0xFF]), limit), _R)]

    def rawmemchr(self, start: int, byte: int, *_: int) -> Touched:
        return self.memchr(start, byte, _LONGEST)

    def strchr(self, text: int, byte: int, *_: int) -> Touched:
        size = _FIRST_LOOK
        while (found := self._text(text, size)) and len(found) == size < _LONGEST:
            if byte & 0xFF in found:
                break
            size *= 16
        return [(text, found.find(byte & 0xFF) + 1 or len(found), _R)]

    def memrchr(self, start: int, _byte: int, size: int, *_: int) -> Touched:
        return [(start, size, _R)]

    def memcmp(self, left: int, right: int, size: int, *_: int) -> Touched:
        return (left, size, _R), (right, size, _R)

    def memmem(self, whole: int, size: int, part: int, part_size: int) -> Touched:
        return (whole, size, _R), (part, part_size, _R)

    def _compared(
        self, left: int, right: int, limit: int, unit: int = 1, *, fold: bool = False
    ) -> Touched:
        one = self._text(left, min(limit, _FIRST_LOOK), unit)
        other = self._text(right, limit if len(one) == _FIRST_LOOK else len(one), unit)
        one = self._text(left, len(other), unit)
        if fold:
            one, other = one.lower(), other.lower()
        differences = int.from_bytes(one) ^ int.from_bytes(other[: len(one)])
        equal = len(one) - (differences.bit_length() + 7) // 8
        size = min(equal - equal % unit + unit, len(one))
        return (left, size, _R), (right, size, _R)

    def strcmp(self, left: int, right: int, *_: int) -> Touched:
        return self._compared(left, right, _LONGEST)

    def strncmp(self, left: int, right: int, limit: int, *_: int) -> Touched:
        return self._compared(left, right, limit)

    def strcasecmp(self, left: int, right: int, *_: int) -> Touched:
        return self._compared(left, right, _LONGEST, fold=True)

    def strncasecmp(self, left: int, right: int, limit: int, *_: int) -> Touched:
        return self._compared(left, right, limit, fold=True)

    def _searched(self, text: int, other: int, end_of: Callable[[bytes, bytes], int]) -> Touched:
        """`end_of` says how many bytes decide the answer, or 0 if those that it is given do not."""
        wanted, size = self._text(other), _FIRST_LOOK
        while not (end := end_of(found := self._text(text, size), wanted[:-1])):
            if len(found) < size or size >= _LONGEST:
                break
            size *= 16
        return (text, end or len(found), _R), (other, len(wanted), _R)

    def strspn(self, text: int, accepted: int, *_: int) -> Touched:
        def end_of(found: bytes, wanted: bytes) -> int:
            rest = found.lstrip(wanted) if wanted else found
            return len(found) - len(rest) + 1 if rest else 0

        return self._searched(text, accepted, end_of)

    def strcspn(self, text: int, rejected: int, *_: int) -> Touched:
        def end_of(found: bytes, wanted: bytes) -> int:
            return min((found.find(byte) + 1 for byte in wanted if byte in found), default=0)

        return self._searched(text, rejected, end_of)

    def strstr(self, text: int, part: int, *_: int, fold: bool = False) -> Touched:
        def end_of(found: bytes, wanted: bytes) -> int:
            at = found.lower().find(wanted.lower()) if fold else found.find(wanted)
            return max(at + len(wanted), 1) if at >= 0 else 0

        return self._searched(text, part, end_of)

    def strcasestr(self, text: int, part: int, *_: int) -> Touched:
        return self.strstr(text, part, fold=True)

    def memcpy(self, to: int, source: int, size: int, *_: int) -> Touched:
        return (source, size, _R), (to, size, _W)

    def bcopy(self, source: int, to: int, size: int, *_: int) -> Touched:
        return self.memcpy(to, source, size)

    def memccpy(self, to: int, source: int, byte: int, limit: int) -> Touched:
        return self.memcpy(to, source, self._through(source, bytes([byte & 0xFF]), limit))

    def memset(self, to: int, _byte: int, size: int, *_: int) -> Touched:
        return [(to, size, _W)]

    def bzero(self, to: int, size: int, *_: int) -> Touched:
        return [(to, size, _W)]

    def strcpy(self, to: int, source: int, *_: int) -> Touched:
        return self.memcpy(to, source, self._through(source))

    def strncpy(self, to: int, source: int, size: int, *_: int) -> Touched:
        return *self.strnlen(source, size), (to, size, _W)

    def strcat(self, to: int, source: int, *_: int) -> Touched:
        return self.strncat(to, source, _LONGEST)

    def strncat(self, to: int, source: int, limit: int, *_: int) -> Touched:
        had, added = self._through(to), self._text(source, limit)
        written = to + had - 1, len(added.removesuffix(b"\0")) + 1, _W
        return (to, had, _R), (source, len(added), _R), written

    def wcslen(self, text: int, *_: int) -> Touched:
        return self.wcsnlen(text, _LONGEST)

    def wcsnlen(self, text: int, limit: int, *_: int) -> Touched:
        return [(text, self._through(text, bytes(_WIDE), _WIDE * limit), _R)]

    def wcschr(self, text: int, character: int, *_: int) -> Touched:
        whole = self._through(text, bytes(_WIDE))
        return [(text, self._through(text, character.to_bytes(_WIDE, "little"), whole), _R)]

    def wcscmp(self, left: int, right: int, *_: int) -> Touched:
        return self._compared(left, right, _LONGEST, _WIDE)

    def wcscpy(self, to: int, source: int, *_: int) -> Touched:
        return self.memcpy(to, source, self._through(source, bytes(_WIDE)))

    def wmemcmp(self, left: int, right: int, length: int, *_: int) -> Touched:
        return self.memcmp(left, right, _WIDE * length)

    strrchr, strchrnul, strpbrk, wcsrchr, bcmp = strlen, strchr, strcspn, wcslen, memcmp
    memmove = mempcpy = aeabi_memcpy = aeabi_memmove = memcpy
    stpcpy, stpncpy, aeabi_memset, aeabi_memclr, memcmpeq = strcpy, strncpy, bzero, bzero, memcmp
