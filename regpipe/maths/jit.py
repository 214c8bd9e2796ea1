"""Compilation with numba. Loading it takes half a second, so import this only where it pays."""

from collections.abc import Callable

import numba


def compiled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # a read-only installation with no home folder has nowhere to cache
        return numba.njit(nogil=True)(function)
