"""Stopping a guest that runs without an instruction count, once it makes no progress.

Unicorn's own timeout polls every two microseconds, which takes a whole core.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

Progress = Callable[[], tuple[Hashable, float]]
"""Where the guest is, and the CPU seconds that it may spend there."""

_POLL = 0.02


class Watchdog:
    """One thread serves batch after batch, because a new one costs a tenth of a batch's time."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop, self._lock, self._fired = stop, threading.Lock(), threading.Event()
        self._progress: Progress | None = None
        self._watches, self._awake = 0, False

    @contextmanager
    def watching(self, progress: Progress) -> Iterator[threading.Event]:
        """The event is set once `stop` has been called."""
        with self._lock:
            self._progress, self._watches = progress, self._watches + 1
            if not self._awake:
                threading.Thread(target=self._poll, daemon=True).start()
                self._awake = True
        try:
            yield self._fired
        finally:
            with self._lock:
                self._progress = None

    def _poll(self) -> None:
        """It ends when a whole interval has passed with nothing to watch."""
        last, since = None, 0.0
        while True:
            time.sleep(_POLL)
            with self._lock:
                position, allowance = self._progress() if self._progress else (None, 0.0)
                now = time.process_time()
                if (self._watches, position) != last:
                    last, since = (self._watches, position), now
                elif not self._progress:
                    self._awake = False
                    return
                elif now - since > allowance:
                    self._fired.set()
                    self._stop()
