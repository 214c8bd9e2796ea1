"""The two inner loops: sums of products over all rows, and over the rows of each cell.

Both give Σ w·dᵢ·dⱼ, with d = (1, x - origin), for i ≤ `leads` and every j. The origin is taken from the first
rows, so an offset in a column costs no digits. If those are outliers, the sums are taken again about the mean.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np

from regpipe.maths.arrays import Array, diagonal, ratio

_TILE_BYTES = 4_500_000
_MIN_TILE_ROWS = 2048
# BLAS is slow on a few long rows but has fast paths for small products, so narrow tiles are cut into those.
_STRIP_ROWS, _BAND, _NARROW = 256, 17, 64
# An origin is far when moving it to the mean would cancel all but one part in this many of the squares.
_FAR = 100
_RETRIES = 3
_SAMPLE = 256


def cross_products(columns: Sequence[Array], weights: Array | None) -> tuple[Array, Array]:
    """The origin, and the (1 + p) × (1 + p) sums of p columns about it. The weights must not be negative."""
    origin = _typical(columns, weights)
    sums = _products_about(origin, columns, weights)
    for _ in range(_RETRIES):
        step = sums[0, 1:] / (sums[0, 0] or 1)
        if not (step * sums[0, 1:] > (1 - 1 / _FAR) * np.diagonal(sums)[1:]).any():
            break
        origin = origin + step
        sums = _products_about(origin, columns, weights)
    return origin, sums


def _products_about(origin: Array, columns: Sequence[Array], weights: Array | None) -> Array:
    """DᵀWD, with D = (1, X - origin). D is copied a tile at a time, so that BLAS finds it in the cache."""
    rows, width = len(columns[0]), len(columns) + 1
    most_rows = max(_TILE_BYTES // (8 * width), _MIN_TILE_ROWS)
    tiles = ceil(rows / most_rows)
    step = ceil(rows / tiles)
    tile = _aligned(width, _in_whole_strips(step))
    sums = np.zeros((width, width))
    for start in range(0, rows, step):
        size = min(step, rows - start)
        if weights is not None or not start:
            tile[0, :size] = 1
        for column, centre, target in zip(columns, origin, tile[1:]):
            np.subtract(column[start : start + size], centre, out=target[:size])
        if weights is not None:
            tile[:, :size] *= np.sqrt(weights[start : start + size])
        if width > _NARROW:
            sums += tile[:, :size] @ tile[:, :size].T
        else:
            _add_in_strips(sums, tile, size)
    return sums if width > _NARROW else np.where(np.tri(width, dtype=bool), sums, sums.T)


def _typical(columns: Sequence[Array], weights: Array | None) -> Array:
    """A point in the midst of the first rows, which is exactly the value of a constant column."""
    head = np.concatenate([column[:64] for column in columns]).reshape(len(columns), -1)
    share = np.ones(head.shape[1]) if weights is None else weights[:64]
    return head[:, 0] + (head - head[:, :1]) @ (share / (share.sum() or 1))


def _aligned(height: int, length: int) -> Array:
    """Rows that start on cache lines, but not a power of two apart, where they would evict each other."""
    memory = np.empty(height * (length + 8) + 8)
    start = -memory.__array_interface__["data"][0] % 64 // 8
    return memory[start : start + height * (length + 8)].reshape(height, -1)[:, :length]


def _in_whole_strips(rows: int) -> int:
    return ceil(rows / _STRIP_ROWS) * _STRIP_ROWS


def _add_in_strips(sums: Array, tile: Array, size: int) -> None:
    """To the lower triangle only."""
    padded = _in_whole_strips(size)
    tile[:, size:padded] = 0
    strips = tile[:, :padded].reshape(len(tile), -1, _STRIP_ROWS).swapaxes(0, 1)
    sums[0, 0] += np.dot(tile[0, :size], tile[0, :size])
    for top in range(1, len(tile), _BAND):
        end = top + _BAND
        sums[top:end, :end] += (strips[:, top:end] @ strips[:, :end].mT).sum(axis=0)


def cell_products(
    cell: Array, cells: int, columns: Sequence[Array], leads: int, weights: Array | None, centred: bool, compiled: bool
) -> tuple[Array, Array, Array]:
    """Each cell's count, origin (zero unless `centred`) and sums. `cell` is each row's, out of `cells`."""
    if compiled:
        from regpipe.maths.statistic.compiled import add_by_loop as add
    else:
        add = add_by_bincount

    def cell_sums(values: Sequence[Array], about_first_row: bool) -> tuple[Array, Array, Array]:
        count, origin = np.zeros(cells, np.int64), np.zeros((cells, len(values)))
        sums = np.zeros((cells, leads + 1, len(values) + 1))
        add(cell, values, np.empty(0) if weights is None else weights, about_first_row, count, origin, sums)
        for lead in range(leads):
            sums[:, lead + 1 :, lead] = sums[:, lead, lead + 1 : leads + 1]
        return count, origin, sums

    count, origin, sums = cell_sums(columns, centred)
    for _ in range(_RETRIES if centred and len(columns) else 0):
        if not _has_far_origin(cell, columns, weights, count, origin, sums):
            break
        origin += ratio(sums[:, 0, 1:], sums[:, 0, :1], 0)
        moved = [column - centre[cell] for column, centre in zip(columns, origin.T)]
        sums = cell_sums(moved, about_first_row=False)[2]
    return count, origin, sums


def _has_far_origin(
    cell: Array, columns: Sequence[Array], weights: Array | None, count: Array, origin: Array, sums: Array
) -> bool:
    """A lead is held to its own squares in each cell. Other columns have none, and are held to a sample's."""
    leads = sums.shape[1] - 1
    own = sums[count > (_FAR if weights is None else 0)]  # one row of few cannot lie that far from their mean
    moved = own[:, 0, 1:] * (own[:, 0, 1:] / own[:, 0, :1])
    if leads and (moved[:, :leads] > (1 - 1 / _FAR) * diagonal(own)[:, 1:]).any():
        return True
    if leads == len(columns) or not len(own):
        return False
    sample = slice(None, None, 1 + len(cell) // _SAMPLE)
    at, totals = cell[sample], sums[:, 0].take(cell[sample], axis=0)
    values = np.array([column[sample] for column in columns]).T
    errors = values - origin.take(at, axis=0) - totals[:, 1:] / totals[:, :1]
    squares = (np.ones(len(at)) if weights is None else weights[sample]) @ errors**2 * (len(cell) / len(at))
    return bool((moved > _FAR * squares)[:, leads:].any())


def add_by_bincount(
    cell: Array, columns: Sequence[Array], weights: Array, centred: bool, count: Array, origin: Array, sums: Array
) -> None:
    """Fill `count`, `origin` and the upper triangle of `sums`. Empty weights are all one."""
    cell = cell.astype(np.intp, copy=False)
    count[:] = np.bincount(cell, minlength=len(count))
    if centred and len(columns):
        first = np.full(len(count), len(cell) - 1)
        np.minimum.at(first, cell, np.arange(len(cell)))
        origin[:] = np.transpose([column[first] for column in columns])
    sums[:, 0, 0] = np.bincount(cell, weights, len(count)) if len(weights) else count
    scaled = [weights if len(weights) else 1.0]
    for other, (column, centre) in enumerate(zip(columns, origin.T), start=1):
        offset = column - centre[cell]
        if other < sums.shape[1]:
            scaled.append(scaled[0] * offset)
        for lead, factor in enumerate(scaled):
            sums[:, lead, other] = np.bincount(cell, factor * offset, len(count))
