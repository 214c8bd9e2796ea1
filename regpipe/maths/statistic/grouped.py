"""Sums of products in each cell of some factors: the one building block of the statistic.

A cell is one combination of the factors' levels. It holds Σ w·dᵢ·dⱼ over its rows, with d = (1, x - origin), where i
runs over the 1 and the first few columns, the *leads*, and j over all of d.

With no factors and every column a lead, it is the Gram matrix. With factors and no leads, it is grouped sums. With no
columns, it is a cross-tab. Dummy columns are never built.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from regpipe.limits import require_memory
from regpipe.maths.arrays import SMALLEST, Array, diagonal, ratio
from regpipe.maths.columns.labels import Keys, concatenate, number_cells
from regpipe.maths.columns.rows import Rows
from regpipe.maths.statistic.kernels import cell_products, cross_products

_SPARE_SUMS = 2**21
_WORKING_COPIES = 8
# From this many sums a cell, and rows a cell, BLAS on each cell beats a loop over the rows.
_BLAS_SUMS, _BLAS_ROWS = 400, 200


class Grouping(Struct, frozen=True):
    """What to sum: the constant and the first `leads` of `columns`, times the constant and all of `columns`."""

    factors: tuple[str, ...]
    columns: tuple[int, ...] = ()
    leads: int = 0
    centred: bool = True

    @property
    def sums(self) -> int:
        return (self.leads + 1) * (len(self.columns) + 1)


class GroupedSums(Struct, frozen=True, eq=False):
    grouping: Grouping
    keys: Keys
    count: Array
    origin: Array  # cells × columns
    sums: Array  # cells × (1 + leads) × (1 + columns), about the origin

    def __len__(self) -> int:
        return len(self.count)

    @property
    def nbytes(self) -> int:
        return 8 * len(self) * (1 + len(self.keys) + len(self.grouping.columns) + self.grouping.sums)

    @property
    def weight(self) -> Array:
        return self.sums[:, 0, 0]

    def keys_of(self, factors: Sequence[str]) -> Keys:
        return tuple(self.keys[self.grouping.factors.index(factor)] for factor in factors)

    def means(self) -> Array:
        return self.origin + ratio(self.sums[:, 0, 1:], self.weight[:, None], 0)

    def squares(self) -> Array:
        """Each lead's sum of squares about its mean: cells × leads."""
        first = self.sums[:, 0, 1 : self.grouping.leads + 1]
        return np.maximum(diagonal(self.sums)[:, 1:] - first * ratio(first, self.weight[:, None], 0), 0)

    def underflows(self) -> Array:
        """Whether a lead is too small to square, and yet has a mean or a product that is not zero: cells × leads."""
        means = np.abs(self.means()[:, : self.grouping.leads])
        small = np.maximum(means, np.sqrt(self.squares())) < SMALLEST
        return small & ((means > 0) | self.sums[:, 1:].any(axis=2)) if small.any() else small

    def about(self, origin: Array) -> Array:
        """The sums about another origin. With d' = d + s, Σ w·d'd'ᵀ = Σ w·ddᵀ + s·(Σ w·d')ᵀ + (Σ w·d)·sᵀ."""
        step = np.zeros((len(self), self.sums.shape[2]))
        np.subtract(self.origin, origin, out=step[:, 1:])
        first = self.sums[:, 0] + self.weight[:, None] * step
        if not (leads := self.grouping.leads):
            return first[:, None]
        left = np.stack([step[:, : leads + 1], self.sums[:, 0, : leads + 1]], axis=2)
        moved = left @ np.stack([first, step], axis=1)
        moved += self.sums
        return moved


def accumulate(grouping: Grouping, rows: Rows) -> GroupedSums:
    """The cells of a batch that has at least one row."""
    full = 0 < grouping.leads == len(grouping.columns)
    if full and not grouping.factors:
        origin, sums = cross_products([rows.columns[column] for column in grouping.columns], rows.weights)
        return GroupedSums(grouping, (), np.array([rows.size]), origin[None], sums[None])
    spare = min(_SPARE_SUMS // grouping.sums, 8 * rows.size)
    cell, keys, cells = number_cells(rows.keys(grouping.factors), rows.size, max(spare, rows.size // grouping.sums))
    _require_room(grouping, cells)
    if full and grouping.sums >= _BLAS_SUMS and rows.size >= _BLAS_ROWS * cells:
        return _occupied(grouping, keys, *_cell_by_cell(grouping, rows, cell, cells))
    columns = [rows.columns[column] for column in grouping.columns]
    found = cell_products(cell, cells, columns, grouping.leads, rows.weights, grouping.centred, rows.compiled)
    return _occupied(grouping, keys, *found)


def merge_grouped(parts: Sequence[GroupedSums]) -> GroupedSums:
    """Add up cells with the same keys, each about the mean of its rows."""
    grouping = parts[0].grouping
    total = sum(map(len, parts))
    stacked = tuple(concatenate(labels) for labels in zip(*(part.keys for part in parts)))
    cell, keys, cells = number_cells(stacked, total, spare=total)
    _require_room(grouping, cells)
    count = np.bincount(cell, np.concatenate([part.count for part in parts]), cells).astype(np.int64)
    origin = np.zeros((cells, len(grouping.columns)))
    if grouping.centred and grouping.columns:
        weight = np.concatenate([part.weight for part in parts])
        share = ratio(weight, np.bincount(cell, weight, cells)[cell], 0)
        means = np.concatenate([part.means() for part in parts])
        origin[cell] = means  # averaging the distances from one of the means keeps a constant exact
        origin += _add_rows(cell, cells, (means - origin[cell]) * share[:, None])
    sums = np.zeros((cells, *parts[0].sums.shape[1:]))
    for part, at in zip(parts, np.split(cell, np.cumsum([len(part) for part in parts[:-1]]))):
        if not grouping.columns:
            sums[:, 0, 0] += np.bincount(at, part.weight, cells)  # links repeat their keys
        elif len(part) == cells:
            sums += part.about(origin)
        else:
            sums[at] += part.about(origin[at])
    return _occupied(grouping, keys, count, origin, sums)


def _add_rows(cell: Array, cells: int, values: Array) -> Array:
    if cells == 1:
        return values.sum(axis=0)
    return np.stack([np.bincount(cell, column, cells) for column in values.T], axis=1)


def _cell_by_cell(grouping: Grouping, rows: Rows, cell: Array, cells: int) -> tuple[Array, Array, Array]:
    width = len(grouping.columns)
    count, origin, sums = (
        np.bincount(cell, minlength=cells),
        np.zeros((cells, width)),
        np.zeros((cells, *[width + 1] * 2)),
    )
    for at, index in enumerate(np.split(np.argsort(cell, kind="stable"), np.cumsum(count[:-1]))):
        if len(index):
            weights = None if rows.weights is None else rows.weights[index]
            origin[at], sums[at] = cross_products([rows.columns[j][index] for j in grouping.columns], weights)
    return count, origin, sums


def _occupied(grouping: Grouping, keys: Keys, count: Array, origin: Array, sums: Array) -> GroupedSums:
    if not count.all():
        kept = np.flatnonzero(count)
        keys, count, origin, sums = tuple(key.take(kept) for key in keys), count[kept], origin[kept], sums[kept]
    return GroupedSums(grouping, tuple(key.without_unused() for key in keys), count, origin, sums)


def _require_room(grouping: Grouping, cells: int) -> None:
    what = (
        f"The statistics for {cells:,} values of {' × '.join(grouping.factors)}"
        if grouping.factors
        else "The statistics"
    )
    require_memory(8 * cells * grouping.sums * _WORKING_COPIES, what)
