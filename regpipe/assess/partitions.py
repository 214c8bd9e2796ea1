"""`held_out` and `break`: the model against each partition, and against the best split of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from regpipe.assess.findings import Finding, not_computed
from regpipe.assess.judge import judged, negligible_loss
from regpipe.assess.notes import Narrator
from regpipe.maths.arrays import Array
from regpipe.maths.columns.frame import Frame
from regpipe.maths.equations import assemble
from regpipe.maths.equations.coordinates import Coordinates
from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.regret.compare import (
    MIN_PARTITIONS_BESIDE_BREAK,
    Fits,
    Mapper,
    best_break,
    chunks,
    held_out,
)
from regpipe.maths.statistic import Statistic, merge
from regpipe.plan.plan import Plan
from regpipe.plan.shards import PartitionRange, partition_capacity
from regpipe.scan.harvest import Part, pooled
from regpipe.scan.runners import parallel_map
from regpipe.scan.scan import Scanned
from regpipe.solve.estimate import Estimate

ROWS_A_TERM = 10

_ORIGIN_SAMPLE = 15


def partition_findings(plan: Plan, scanned: Scanned, estimate: Estimate) -> list[Finding]:
    equations = scanned.equations
    parts = _pool(scanned.harvest.parts, equations)
    extents, statistics = [part.extent for part in parts], [merge(part.sums) for part in parts]
    n, dropped = np.array([own.n for own in statistics]), np.array([own.tally.dropped for own in statistics])
    if len(parts) < 2:
        few = f"Its {extents[0].count:,} partitions have too few rows to hold any out."
        why = "There is only one partition." if extents[0].count == 1 else few
        return [
            not_computed("held_out", why, **_extent_columns(extents), n=n[0], n_dropped=dropped[0]),
            not_computed("break", why),
        ]

    frame, coordinates, whole = (
        equations.frame,
        _central_coordinates(equations, statistics),
        Fits(np.empty(0), equations.rss, equations.rank[:, None]),
    )
    rounding = negligible_loss(equations, equations.factorisation.noise[0, equations.terms :] / equations.n[0])
    stack = np.empty((len(parts), frame.size, frame.size))

    def fill(chunk: slice) -> None:
        for gram, statistic in zip(stack[chunk], statistics[chunk]):
            gram[:] = coordinates.gram(statistic)[0]

    def refit(others: Array) -> Array:
        assert estimate.refit
        return coordinates.residual(estimate.refit(coordinates.moments(others)))

    with parallel_map(plan.job.threads) as mapper:
        list(mapper(fill, chunks(stack, len(stack))))
        aliased = frame.terms.start + np.flatnonzero(estimate.aliased)
        stack[:, aliased] = stack[:, :, aliased] = 0
        comparison, residuals = held_out(frame, stack, n, whole, rounding, mapper, refit if estimate.refit else None)
        lasting = _break(frame, stack, n, extents, whole, rounding, mapper)
    narrator = Narrator(coordinates, plan.design.names_by_position(frame), statistics, stack, plan.job.drift_threshold)
    columns = judged(
        comparison, None, stack, residuals, statistics, narrator, rounding, [_pooling_note(e) for e in extents]
    )
    return [Finding("held_out", columns | _extent_columns(extents), len(parts)), lasting]


def _extent_columns(extents: list[PartitionRange]) -> dict[str, Any]:
    return {
        "partition": np.array([[extent.first] for extent in extents], object),
        "last_partition": np.array([[extent.last] for extent in extents], object),
        "partitions": np.array([[extent.count] for extent in extents]),
    }


def _pool(parts: tuple[Part, ...], equations: NormalEquations) -> list[Part]:
    """Join neighbours until each has enough rows, dropped ones included, and all fit in memory."""
    rows = [sum(statistic.n + statistic.tally.dropped for statistic in part.sums) for part in parts]
    stride = -(-np.count_nonzero(rows) // max(partition_capacity(equations.frame.size), 2))
    pools: list[list[Part]] = [[]]
    total = 0
    for part, count in zip(parts, rows):
        if count:
            pools[-1].append(part)
            if (total := total + count) >= ROWS_A_TERM * equations.terms and len(pools[-1]) >= stride:
                pools.append([])
                total = 0
    if len(pools) > 1 and total < ROWS_A_TERM * equations.terms:
        pools[-2:] = [pools[-2] + pools[-1]]
    return [pooled(pool) if len(pool) > 1 else pool[0] for pool in pools]


def _pooling_note(extent: PartitionRange) -> list[str]:
    return [f"{extent.count:,} partitions pooled"] if extent.count > 1 else []


def _central_coordinates(equations: NormalEquations, statistics: list[Statistic]) -> Coordinates:
    """About the median of the partitions' means, which one partition in the wrong unit cannot drag away."""
    filled = [statistic for statistic in statistics if statistic.n]
    sample = filled[:: 1 + len(filled) // _ORIGIN_SAMPLE]
    profiles = [assemble.profile(equations.coordinates.wide, statistic, numbers_only=True) for statistic in sample]
    means = [np.where(own.weight > 0, own.mean, equations.coordinates.centre) for own in profiles]
    return replace(equations.coordinates, centre=np.median(means, axis=0))


def _break(
    frame: Frame, stack: Array, n: Array, extents: list[PartitionRange], whole: Fits, rounding: Array, mapper: Mapper
) -> Finding:
    filled = np.flatnonzero(n)
    if not (found := best_break(frame, stack if n.all() else stack[filled], int(n.sum()), whole, rounding, mapper)):
        return not_computed("break", f"It takes {2 * MIN_PARTITIONS_BESIDE_BREAK} partitions to look for one.")
    columns = {
        "partition": np.array([extents[index].first for index in filled[found.first_after]], object),
        "n": n.sum(),
        "loss": found.loss,
        "best_loss": found.best_loss,
        "regret": found.loss - found.best_loss,
        "relative_regret": found.relative_regret,
    }
    return Finding("break", columns)
