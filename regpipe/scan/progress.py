"""How far a pass has come, for a bar on the terminal or any other listener; and the signal to stop."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any

type Listener = Callable[[str, float], None]
"""Is told the name of a pass and the share of it that is done."""

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)

_SECONDS_BETWEEN_UPDATES = 0.25


class StoppedError(Exception):
    """Ends a task whose result is no longer wanted."""


class Progress:
    def __init__(self, label: str = "", size: float = 0) -> None:
        self.label, self.size, self.stopped = label, max(size, 1), False
        self._rows, self._done = 0, 0.0
        self._bar: Any = None
        self._started = self._updated = time.monotonic()
        self._lock, self._context = threading.Lock(), copy_context()

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's workers get a silent one; the client counts finished tasks."""
        return Progress, ()

    def advance(self, rows: int, size: float) -> None:
        if self.stopped:
            raise StoppedError
        with self._lock:
            self._rows, self._done = self._rows + rows, self._done + size
            if self.label and (now := time.monotonic()) > self._updated + _SECONDS_BETWEEN_UPDATES:
                self._updated = now
                self._show(min(self._done / self.size, 1), now - self._started)

    def close(self) -> None:
        with self._lock:
            self.stopped = True
            if self._bar is not None:
                self._bar.close()

    def _show(self, share: float, seconds: float) -> None:
        if listen := self._context.get(listener):
            self._context.run(listen, self.label, share)
        if not sys.stderr or not sys.stderr.isatty():
            return
        from tqdm import tqdm

        rows, rate = (tqdm.format_sizeof(value) for value in (self._rows, self._rows / seconds))
        status = f"{rows} rows, {rate} rows/s, {tqdm.format_interval(seconds * (1 - share) / max(share, 1e-6))} left"
        layout = "{desc} {percentage:3.0f}% |{bar}| {unit}"
        bar = self._bar = self._bar or tqdm(
            desc=self.label, total=1, leave=False, dynamic_ncols=True, bar_format=layout, unit=status
        )
        bar.n, bar.unit = share, status
        bar.refresh()


@contextmanager
def tracking(label: str, size: float) -> Iterator[Progress]:
    progress = Progress(label, size)
    try:
        yield progress
    finally:
        progress.close()
