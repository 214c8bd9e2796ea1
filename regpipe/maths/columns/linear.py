"""Linear functions of a frame's columns, evaluated on rows without building dummy columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import Struct

from regpipe.maths.arrays import Array
from regpipe.maths.columns.frame import CONSTANT, Frame
from regpipe.maths.columns.labels import Keys, locate
from regpipe.maths.columns.rows import Rows


class Lookup(Struct, frozen=True, eq=False):
    """A row of values for each of the sorted keys of some factors."""

    factors: tuple[str, ...]
    keys: Keys
    values: Array

    def keys_of(self, factors: Iterable[str]) -> Keys:
        return tuple(self.keys[self.factors.index(factor)] for factor in factors)

    def at(self, keys: Keys) -> Array:
        """The values, or zeros for an unknown key."""
        return _take_or_zero(self.values, locate(keys, self.keys))


@dataclass(frozen=True, eq=False)
class Linear:
    frame: Frame
    coefficients: Array  # groups × the frame's columns × outputs
    effects: tuple[Lookup, ...] = ()

    def __call__(self, rows: Rows, indicators: bool = True) -> Array:
        """Outputs × rows. An unknown level adds nothing, and an unknown group takes the last coefficients.

        Without `indicators`, the constant and the dummies count as zero.
        """
        frame, coefficients = self.frame, self.coefficients
        group, constants = frame.group_of(rows.keys(frame.layout.by)), coefficients[:, CONSTANT]
        if frame.groups:
            values = constants[group].T.copy() if indicators else np.zeros((coefficients.shape[2], rows.size))
            for column, position in zip(rows.columns, frame.plain):
                if coefficients[:, position].any():
                    values += coefficients[:, position].take(group, axis=0).T * column
        else:
            values = coefficients[0, frame.plain].T @ rows.matrix[: len(frame.plain)]
            values += constants[0, :, None] * indicators
        for block, _ in frame.categorical:
            if indicators or block.column is not None:
                position = frame.positions(block, rows.keys(block.factors))
                index = group * (frame.size + 1) + position if frame.groups else position
                found = self._padded.take(index, axis=0, mode="wrap").T
                values += found if block.column is None else found * rows.columns[block.column]
        for effect in self.effects if indicators else ():
            values += effect.at(rows.keys(effect.factors)).T
        return values

    @cached_property
    def _padded(self) -> Array:
        """The groups end to end, each followed by zeros, which is where a position of -1 falls."""
        return np.pad(self.coefficients, ((0, 0), (0, 1), (0, 0))).reshape(-1, self.coefficients.shape[2])

    def coefficients_in(self, frame: Frame) -> Array:
        """The coefficients by another frame's groups and columns, with zeros for those that this one lacks."""
        position, group = frame.positions_in(self.frame), self.frame.group_of(frame.groups)
        known = (group >= 0)[:, None, None] & (position >= 0)[None, :, None]
        return np.where(known, self.coefficients[np.ix_(group, position)], 0)


def for_each_row(frame: Frame, rows: Rows, table: Array, otherwise: float) -> Iterator[Array]:
    """For each numeric column, the entry of a table of groups × positions that applies in each row. It broadcasts.

    `otherwise` is for a row whose level has no column.
    """
    group, padded = frame.group_of(rows.keys(frame.layout.by)), np.insert(table, frame.size, otherwise, axis=1)
    yield from (table[:, position][group] for position in frame.plain)
    for block in frame.layout.categorical:
        if block.column is not None:
            yield padded[group, frame.positions(block, rows.keys(block.factors))]


def shifted(frame: Frame, rows: Rows, origin: Array) -> Rows:
    """The rows less their origins."""
    matrix = np.empty((len(rows.columns), rows.size))
    for column, centre, target in zip(rows.columns, for_each_row(frame, rows, origin, 0), matrix):
        np.subtract(column, centre, out=target)
    return replace(rows, columns=matrix)


def _take_or_zero(values: Array, index: Array) -> Array:
    return np.concatenate([values, np.zeros((1, values.shape[1]))]).take(index, axis=0)
