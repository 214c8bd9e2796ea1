"""Limits on BLAS's threads. Their number usually belongs to the process, and several fits may run in it at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from threadpoolctl import OpenBLASController, ThreadpoolController, get_cached_controller

_lock = threading.Lock()
_limits: list[int] = []
_originals: dict[str, int] = {}  # by library, while any limit holds


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """The least of the limits in force holds. The last to end restores the libraries' own numbers."""
    try:
        with _lock:
            _limits.append(count)
            _apply()
        with _per_thread().limit(limits=count, user_api="blas"):
            yield
    finally:
        with _lock:
            _limits.remove(count)
            _apply()


def limit_scipy_too() -> None:
    """SciPy brings its own BLAS, which can be limited only once it is loaded."""
    if _limits:
        import_module("scipy.linalg")
        with _lock:
            _apply()


def _per_thread() -> ThreadpoolController:
    """The builds that keep a number for each thread, so that fits do not share it."""
    return get_cached_controller().select(internal_api="mkl", threading_layer="openmp")


def _apply() -> None:
    for library in get_cached_controller().select(user_api="blas").lib_controllers:
        if library not in _per_thread().lib_controllers:
            original = _originals.setdefault(library.filepath, library.num_threads)
            library.set_num_threads(min(_limits, default=original))
    OpenBLASController.clear_controlling_thread()  # or threadpoolctl would ignore every other thread
    if not _limits:
        _originals.clear()
