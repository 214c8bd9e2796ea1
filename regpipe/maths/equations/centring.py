"""Which columns may be centred without changing the model.

Centring x subtracts a multiple of the constant, and centring x:g a multiple of g's indicators. That leaves the model
as it is only where earlier terms span those.

Take `y ~ g + x:g` with levels a and b, whose columns are 1, g[T.b], x:g[a] and x:g[b]. Centring x:g[b] on its mean c
subtracts c·g[T.b]. The indicator of a is no column, but it is 1 - g[T.b], so x:g[a] loses a multiple of that.
In `y ~ x:g` nothing spans the indicators, and x:g is not centred.
"""

from collections.abc import Iterator

import numpy as np

from regpipe.maths.arrays import Array
from regpipe.maths.columns.frame import CONSTANT, Frame


class Centring:
    def __init__(self, frame: Frame) -> None:
        self.frame, self._combinations = frame, list(_combinations(frame))
        self.centrable = np.zeros(frame.size, bool)  # by position
        for positions, _ in self._combinations:
            self.centrable[positions] = True
        # The slopes for each level of an absorbed effect, with that effect's index. Centring moves only the effect.
        effects = {(name,): index for index, name in enumerate(frame.layout.absorbed)}
        self.within_effects = [
            (block, span, effects[block.factors])
            for block, span in frame.categorical
            if block.column is not None and block.factors in effects and not self.centrable[span].any()
        ]
        for _, span, _ in self.within_effects:
            self.centrable[span] = True

    @property
    def subtracts_dummies(self) -> bool:
        return any(indicators[self.frame.slopes].any() for _, indicators in self._combinations)

    def shifts(self, origin: Array) -> Array:
        """S such that X - X·S is X centred on an origin: groups × positions × positions."""
        matrix = np.zeros((len(origin), self.frame.size, self.frame.size))
        for positions, indicators in self._combinations:
            used = np.flatnonzero(indicators.any(axis=1))
            matrix[:, used[:, None], positions] = indicators[used] * origin[:, None, positions]
        return matrix


def _combinations(frame: Frame) -> Iterator[tuple[Array, Array]]:
    """Positions that may be centred, each with the combination of earlier columns that centring subtracts."""
    spanning = [span.stop for block, span in frame.categorical if block.column is None and all(block.full)]
    first = frame.slopes.start if frame.layout.has_constant else min(spanning, default=frame.size)
    if (constant := _indicators(frame, {}, first)) is not None:
        yield frame.plain[frame.plain >= first], constant[:, None]
    for block, span in frame.categorical:
        coding = dict(zip(block.factors, block.full))
        if block.column is not None and (indicators := _indicators(frame, coding, span.start)) is not None:
            yield np.arange(span.start, span.stop), indicators.reshape(frame.size, -1, order="F")


def _indicators(frame: Frame, coding: dict[str, bool], before: int) -> Array | None:
    """The indicators of some factors' cells as combinations of the columns before a position, if they are any."""
    if not coding and frame.layout.has_constant:
        return np.eye(1, frame.size, CONSTANT)[0]
    for block, start, stop in zip(frame.layout.blocks, frame.starts, frame.starts[1:]):
        if block.column is None and stop <= before:
            own = np.eye(frame.size, stop - start, -start)
            if not coding and all(block.full):
                return own.sum(axis=1)
            if dict(zip(block.factors, block.full)) == coding:
                own = own.reshape(frame.size, *map(len, frame.kept_levels(block)), order="F")
                return own.transpose(0, *(1 + block.factors.index(factor) for factor in coding))
    for axis, (factor, full) in enumerate(coding.items(), start=1):
        if full and (reduced := _indicators(frame, coding | {factor: False}, before)) is not None:
            if factor not in frame.references:
                return reduced
            margin = _indicators(frame, {other: coding[other] for other in coding if other != factor}, before)
            if margin is not None:
                at = frame.order_of(factor).tolist().index(frame.references[factor])
                return np.insert(reduced, at, margin - reduced.sum(axis=axis), axis=axis)
    return None
