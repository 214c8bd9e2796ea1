"""Linear functions of a frame's columns, evaluated on rows without building dummy columns."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from regpipe.maths.arrays import Array
from regpipe.maths.frame import Frame
from regpipe.maths.labels import Keys, locate
from regpipe.maths.rows import Rows


class Lookup(Struct, frozen=True, eq=False):
    """A row of values for each of the sorted keys of some factors."""

    factors: tuple[str, ...]
    keys: Keys
    values: Array

    def at(self, keys: Keys) -> Array:
        """The values, or zeros for an unknown key."""
        return _take_or_zero(self.values, locate(keys, self.keys))


@dataclass(frozen=True, eq=False)
class Linear:
    frame: Frame
    coefficients: Array  # groups × the frame's columns × outputs
    effects: tuple[Lookup, ...] = ()

    def __call__(self, rows: Rows) -> Array:
        """Outputs × rows. An unknown level adds nothing; rows of an unknown group are the caller's to set aside."""
        frame, coefficients = self.frame, self.coefficients
        group = frame.group_of(rows.keys(frame.layout.by))
        if frame.groups:
            values = coefficients[group, 0].T.copy()
            for column, position in zip(rows.columns, frame.plain):
                if coefficients[:, position].any():
                    values += coefficients[:, position].take(group, axis=0).T * column
        else:
            values = coefficients[0, frame.plain].T @ rows.matrix[: len(frame.plain)]
            values += coefficients[0, 0, :, None]
        for block, span in frame.categorical:
            offset = frame.offsets(block, rows.keys(block.factors))
            cell = np.where(offset < 0, -1, group * (span.stop - span.start) + offset)
            found = _take_or_zero(coefficients[:, span].reshape(-1, len(values)), cell).T
            values += found if block.column is None else found * rows.columns[block.column]
        for effect in self.effects:
            values += effect.at(rows.keys(effect.factors)).T
        return values

    def coefficients_in(self, frame: Frame) -> Array:
        """The coefficients by another frame's groups and columns, with zeros for those that this one lacks."""
        position, group = frame.positions_in(self.frame), self.frame.group_of(frame.groups)
        known = (group >= 0)[:, None, None] & (position >= 0)[None, :, None]
        return np.where(known, self.coefficients[np.ix_(group, position)], 0)


def shifted(frame: Frame, rows: Rows, origin: Array) -> Rows:
    """The rows less their groups' origins."""
    group = frame.group_of(rows.keys(frame.layout.by))
    matrix = np.empty((len(rows.columns), rows.size))
    for column, centres, target in zip(rows.columns, origin.T, matrix):
        np.subtract(column, centres[group], out=target)
    return replace(rows, columns=matrix)


def _take_or_zero(values: Array, index: Array) -> Array:
    return np.concatenate([values, np.zeros((1, values.shape[1]))]).take(index, axis=0)
