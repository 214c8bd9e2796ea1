"""Which columns may be centred without changing the model.

Centring x subtracts a multiple of the constant, and centring x:g a multiple of g's indicators. That leaves the model
as it is only where earlier terms span those.

Take `y ~ g + x:g` with levels a and b, whose columns are 1, g[T.b], x:g[a] and x:g[b]. Centring x:g[b] on its mean c
subtracts c·g[T.b]. The indicator of a is no column, but it is 1 - g[T.b], so x:g[a] loses a multiple of that.
In `y ~ x:g` nothing spans the indicators, and x:g is not centred.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from regpipe.maths.arrays import Array

if TYPE_CHECKING:
    from regpipe.maths.columns.frame import Frame


def centrings(frame: Frame) -> Iterator[tuple[Array, Array]]:
    """Positions that may be centred, each with the combination of earlier columns that centring subtracts."""
    spanning = [span.stop for block, span in frame.categorical if block.column is None and all(block.full)]
    first = 1 if frame.layout.intercept or frame.layout.absorbed else min(spanning, default=frame.size)
    if (constant := _indicators(frame, {}, first)) is not None:
        yield frame.plain[frame.plain >= first], constant[:, None]
    for block, span in frame.categorical:
        coding = dict(zip(block.factors, block.full))
        if block.column is not None and (indicators := _indicators(frame, coding, span.start)) is not None:
            yield np.arange(span.start, span.stop), indicators.reshape(frame.size, -1, order="F")


def _indicators(frame: Frame, coding: dict[str, bool], before: int) -> Array | None:
    """The indicators of some factors' cells as combinations of the columns before a position, if they are any."""
    if not coding and (frame.layout.intercept or frame.layout.absorbed):
        return np.eye(1, frame.size)[0]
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
