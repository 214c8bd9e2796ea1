"""Better columns for data that is nearly collinear or nearly perfectly fitted.

Sums of products square the condition number. So when a scan shows that a column has cancelled against the terms before
it, the next scan also sums that column's residual on those terms, which spans the same model and cancels nothing.

The residuals are plain columns after the responses, whatever kind of column they stand for.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regpipe.maths.arrays import Array
from regpipe.maths.columns.frame import Frame
from regpipe.maths.columns.linear import Linear, Lookup, for_each_row
from regpipe.maths.columns.rows import Rows

# How far a column's size may move from `scale` before the residuals lose their extra digits.
_NEAR = 2**8
_BEYOND_ANY_VALUE = 2.0**600
_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Preconditioner:
    positions: Array  # of the columns that the residuals stand for, or -1
    residuals: Linear  # one output for each
    sizes: Array  # groups × positions: each column's root mean square

    @property
    def count(self) -> int:
        return len(self.positions)

    def __call__(self, rows: Rows) -> Rows:
        step = max(_VALUES_AT_ONCE // (len(rows.columns) + self.count), 2**10)
        parts = [self._evaluate(rows.take(slice(start, start + step))) for start in range(0, rows.size, step)]
        plain = self.residuals.frame.layout.plain
        columns = [*rows.columns[:plain], *np.concatenate(parts, axis=1), *rows.columns[plain:]]
        return replace(rows, columns=columns, remainders={})

    def unused(self) -> Preconditioner:
        """For reading sums that have the residuals in them as if they had not."""
        return replace(self, positions=np.full(self.count, -1))

    def positions_in(self, frame: Frame) -> Array:
        return np.where(self.positions < 0, -1, self.residuals.frame.positions_in(frame)[self.positions])

    def suits(self, frame: Frame, sizes: Array) -> bool:
        """Whether the residuals are still combinations of earlier columns of this frame, with their digits intact."""
        own = self.residuals.frame
        position, group = own.positions_in(frame), frame.group_of(own.groups)
        if frame.reference_labels() != own.reference_labels() or (np.diff(position[position >= 0]) < 0).any():
            return False
        now, then = sizes[np.ix_(group, position)], self._scale[:-1]
        far = (now > _NEAR * then) | ((now > 0) & (_NEAR * now < then))
        return not far[np.ix_(group >= 0, position >= 0)].any()

    def _evaluate(self, rows: Rows) -> Array:
        """The residuals, with about a ten-millionth of the error of plain float64 (Ozaki's splitting).

        Values and coefficients are cut into heads of under half a float's bits, and tails. The heads' products lie on
        one grid, so they add up with no rounding, and it is in them that the residual cancels.
        """
        scales = list(for_each_row(self.residuals.frame, rows, self._scale, _BEYOND_ANY_VALUE))
        largest = np.ones(rows.size)
        for column, scale in zip(rows.columns, scales):
            np.maximum(largest, np.abs(column) / scale, out=largest)
        largest *= 2.0 ** (53 - self._bits)
        heads = np.array([(column + (big := largest * scale)) - big for column, scale in zip(rows.columns, scales)])
        tails = rows.matrix - heads
        for column, remainder in rows.remainders.items():
            tails[column] += remainder
        exact, rest = np.split(self._split(replace(rows, columns=heads)), 2)
        return exact + (rest + self._whole(replace(rows, columns=tails), indicators=False))

    @cached_property
    def _bits(self) -> int:
        layout = self.residuals.frame.layout
        return (52 - (len(layout.blocks) + layout.responses + len(layout.absorbed)).bit_length()) // 2

    @cached_property
    def _scale(self) -> Array:
        """The sizes as powers of two, with a last row for a new group. An indicator's is one."""
        return _power_of_two(np.pad(self.sizes, ((0, 1), (0, 0))) * (self.residuals.frame.column_at >= 0))

    @cached_property
    def _whole(self) -> Linear:
        """With a last set of coefficients, which leaves a new group's columns as they are."""
        own = self.residuals
        unchanged = np.arange(own.frame.size)[:, None] == self.positions
        return replace(own, coefficients=np.concatenate([own.coefficients, unchanged[None]]))

    @cached_property
    def _split(self) -> Linear:
        """The coefficients' heads as the first outputs, and their tails as the others."""
        whole, scale = self._whole, self._scale[:, :, None]
        groups = [whole.frame.group_of(effect.keys_of(whole.frame.layout.by)) for effect in whole.effects]
        largest = (np.abs(whole.coefficients) * scale).max(axis=1)
        for effect, group in zip(whole.effects, groups):
            np.maximum.at(largest, np.broadcast_to(group, len(effect.values)), np.abs(effect.values))
        grid = _power_of_two(largest) * 2.0**-self._bits
        effects = (Lookup(e.factors, e.keys, _cut(e.values, grid[group])) for e, group in zip(whole.effects, groups))
        return Linear(whole.frame, _cut(whole.coefficients, grid[:, None] / scale), tuple(effects))


def _power_of_two(values: Array) -> Array:
    """The next one up; for zero, one."""
    return np.ldexp(1.0, np.frexp(values)[1])


def _cut(values: Array, grid: Array) -> Array:
    heads = np.round(values / grid) * grid
    return np.concatenate([heads, values - heads], axis=-1)
