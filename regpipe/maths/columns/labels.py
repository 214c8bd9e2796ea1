"""Categorical values as sorted levels and integer codes, and the joins between them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from regpipe.maths.arrays import Array
from regpipe.maths.columns.levels import comparable


class Labels(Struct, frozen=True, eq=False):
    """`levels[codes]`. The levels are sorted and distinct, though some may be unused; a code of -1 is missing."""

    levels: Array
    codes: Array

    def take(self, index: Array | slice) -> Labels:
        return Labels(self.levels, self.codes[index])

    def without_unused(self) -> Labels:
        used = np.zeros(len(self.levels), bool)
        used[self.codes] = True
        return self if used.all() else Labels(self.levels[used], (np.cumsum(used, dtype=np.int32) - 1)[self.codes])

    def codes_in(self, levels: Array) -> Array:
        """The codes against other sorted levels, with -1 for a value that they lack."""
        own, theirs = comparable([self.levels, levels])
        if np.array_equal(own, theirs):
            return self.codes
        order = None if theirs.dtype == levels.dtype else np.argsort(theirs, kind="stable")
        positions = _positions(own, theirs) if order is None else np.append(order, -1)[_positions(own, theirs[order])]
        return np.append(positions, -1).astype(np.int32)[self.codes]


class Note(Struct, frozen=True):
    """Something that a file says of a column of labels: the order of its categories, or the type of its numbers."""

    column: str
    order: tuple[Any, ...] = ()
    type: str | None = None
    rounded: bool = False  # whether they are floats too large to be sure of


type Notes = dict[Note, str]
"""Each note, with a file that makes it."""


type Keys = tuple[Labels, ...]
"""One label for each of several factors: the key of a cell, a group or a cluster."""


def concatenate(parts: Sequence[Labels]) -> Labels:
    """Of labels with none missing."""
    levels = comparable([part.levels for part in parts])
    if all(np.array_equal(own, levels[0]) for own in levels[1:]):
        return Labels(levels[0], np.concatenate([part.codes for part in parts]))
    stacked = np.concatenate(levels)
    order = np.argsort(stacked, kind="stable")  # which merges the sorted runs in linear time
    stacked = stacked[order]
    new = np.append(True, stacked[1:] != stacked[:-1])
    codes = np.empty(len(order), np.int32)
    codes[order] = np.cumsum(new) - 1
    starts = np.cumsum([0, *(len(part.levels) for part in parts)])
    return Labels(stacked[new], np.concatenate([codes[start + part.codes] for start, part in zip(starts, parts)]))


def grid_size(keys: Keys) -> int:
    return math.prod(len(key.levels) for key in keys)


def number_cells(keys: Keys, rows: int, spare: int) -> tuple[Array, Keys, int]:
    """Number the combinations of labels in sorted order: each row's cell, each cell's key, and how many there are.

    Where the grid of all combinations has at most `spare` cells, it is used as it is, empty cells and all: no sorting.
    """
    if not keys:
        return np.zeros(rows, np.intp), (), 1
    sizes = [len(key.levels) for key in keys]
    joint = _joint([key.codes for key in keys], sizes)
    if (cells := grid_size(keys)) <= spare:
        codes = np.indices(sizes, np.int32).reshape(len(keys), cells)
        return joint, tuple(Labels(key.levels, code) for key, code in zip(keys, codes)), cells
    distinct, cell = np.unique(joint, return_inverse=True)
    sample = np.empty(len(distinct), np.intp)
    sample[cell] = np.arange(rows)
    return cell, tuple(key.take(sample) for key in keys), len(distinct)


def locate(keys: Keys, among: Keys) -> Array:
    """Where each key stands among sorted, distinct keys, or -1."""
    codes = [key.codes_in(target.levels) for key, target in zip(keys, among)]
    cells = len(among[0].codes)
    if len(keys) == 1 and cells == len(among[0].levels):
        return codes[0]
    both = [np.concatenate([target.codes, code]) + 1 for target, code in zip(among, codes)]
    joint = _joint(both, [len(target.levels) + 1 for target in among])
    return _positions(joint[cells:], joint[:cells])


def _joint(codes: Sequence[Array], sizes: Sequence[int]) -> Array:
    """One integer for each combination of codes, in the same order."""
    joint, size = codes[0], sizes[0]
    for code, step in zip(codes[1:], sizes[1:]):
        if size * step >= 2**63:
            joint, size = np.unique(joint, return_inverse=True)[1], len(joint)
        size *= step
        joint = np.multiply(joint, step, dtype=np.int32 if size < 2**31 else np.int64)
        joint += code
    return joint


def _positions(values: Array, ordered: Array) -> Array:
    if not len(ordered):
        return np.full(len(values), -1)
    position = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    return np.where(ordered[position] == values, position, -1)
