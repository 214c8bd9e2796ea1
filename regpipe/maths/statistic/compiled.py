"""`kernels.add_by_bincount` as one compiled loop with the same bits, for large jobs. Importing this loads numba."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regpipe.maths.arrays import Array
from regpipe.maths.jit import compiled

_UNROLLED = 16


def add_by_loop(
    cell: Array, columns: Sequence[Array], weights: Array, centred: bool, count: Array, origin: Array, sums: Array
) -> None:
    """A tuple's length is part of its type, so a few columns get a loop of their own, unrolled and thrice as fast."""
    if 0 < len(columns) <= _UNROLLED:
        shape: tuple[Any, Any] = tuple(map(_read_only, columns)), (0,) * sums.shape[1]
    else:
        shape = np.array(columns).reshape(len(columns), len(cell)), np.empty(sums.shape[1])
    _add(_read_only(cell), *shape, _read_only(weights), centred, count, origin.ravel(), sums.ravel())


def _read_only(array: Array) -> Array:
    """One type, whether or not it came from Arrow, so that it is compiled once."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@compiled
def _add(
    cell: Array, columns: Any, rows: Any, weights: Array, centred: bool, count: Array, origin: Array, sums: Array
) -> None:
    width, height, index = len(columns), len(rows), np.uint64  # unsigned, or numba tests for an index from the end
    offsets = np.ones(width + 1)
    for row in range(len(cell)):
        at = cell[row]
        if centred and count[index(at)] == 0:
            for j in range(width):
                origin[index(at * width + j)] = columns[j][row]
        count[index(at)] += 1
        for j in range(width):
            offsets[j + 1] = columns[j][row] - origin[index(at * width + j)]
        weight = weights[row] if len(weights) else 1.0
        for lead in range(height):
            scaled, start = weight * offsets[lead], (at * height + lead) * (width + 1)
            for other in range(lead, width + 1):
                sums[index(start + other)] += scaled * offsets[other]
