"""`held_out` and `break`: the model against each partition, and against the best split of them."""

from collections import Counter
from dataclasses import replace
from math import ceil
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
from regpipe.maths.statistic import Statistic
from regpipe.plan.plan import Plan
from regpipe.plan.shards import PartitionRange
from regpipe.scan.runners import parallel_map
from regpipe.solve.estimate import Estimate
from regpipe.solve.problem import Problem

ROWS_A_TERM = 10

_ORIGIN_SAMPLE = 15


def partition_findings(plan: Plan, problem: Problem, estimate: Estimate) -> list[Finding]:
    equations = problem.equations
    ranges, statistics = _held_out_sets(plan, problem)
    n, dropped = np.array([own.n for own in statistics]), np.array([own.tally.dropped for own in statistics])
    if len(statistics) < 2:
        few = f"Its {ranges[0].count:,} partitions have too few rows to hold any out."
        one = "There is only one partition." if len(plan.partitions) == 1 else "Only one partition has rows."
        why = one if ranges[0].count == 1 else few
        return [
            not_computed("held_out", why, **_range_columns(ranges), n=n[0], n_dropped=dropped[0]),
            not_computed("break", why),
        ]

    frame, coordinates = equations.frame, _central_coordinates(equations, statistics)
    whole = Fits(np.empty(0), equations.rss, equations.rank[:, None])
    rounding = negligible_loss(equations, equations.factorisation.noise[0, equations.response_rows] / equations.n[0])
    stack = np.empty((len(statistics), frame.size, frame.size))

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
        lasting = _break(frame, stack, n, ranges, whole, rounding, mapper)
    narrator = Narrator(coordinates, plan.design.names_by_position(frame), statistics, stack, plan.job.drift_threshold)
    columns = judged(
        comparison, None, stack, residuals, statistics, narrator, rounding, [_pooling_note(e) for e in ranges]
    )
    return [Finding("held_out", columns | _range_columns(ranges), len(statistics)), lasting]


def _range_columns(ranges: list[PartitionRange]) -> dict[str, Any]:
    return {
        "partition": np.array([[own.first] for own in ranges], object),
        "last_partition": np.array([[own.last] for own in ranges], object),
        "partitions": np.array([[own.count] for own in ranges]),
    }


def _held_out_sets(plan: Plan, problem: Problem) -> tuple[list[PartitionRange], list[Statistic]]:
    """Neighbours are pooled until each set has enough rows, dropped ones included, and all the sets fit in memory."""
    slices, frame = problem.slices, problem.equations.frame
    rows: Counter[int] = Counter()
    for label, statistic in slices.states.items():
        rows[label.partition] += statistic.n + statistic.tally.dropped
    filled, needed = +rows, ROWS_A_TERM * frame.term_count
    fewest = ceil(len(filled) / max(plan.tuning.partition_capacity(frame.size), 2))
    pools: list[list[int]] = [[]]
    total = 0
    for partition, count in filled.items():
        pools[-1].append(partition)
        if (total := total + count) >= needed and len(pools[-1]) >= fewest:
            pools.append([])
            total = 0
    if len(pools) > 1 and total < needed:
        pools[-2:] = [pools[-2] + pools[-1]]
    pool_of = {partition: index for index, pool in enumerate(pools) for partition in pool}
    covered = [[own for first in pool for own in plan.partitions[first : first + slices.stride]] for pool in pools]
    statistics = slices.pooled(lambda label: pool_of.get(label.partition))
    return list(map(PartitionRange.spanning, covered)), list(statistics.values())


def _pooling_note(own: PartitionRange) -> list[str]:
    return [f"{own.count:,} partitions pooled"] if own.count > 1 else []


def _central_coordinates(equations: NormalEquations, statistics: list[Statistic]) -> Coordinates:
    """About the median of the partitions' means, which one partition in the wrong unit cannot drag away."""
    filled = [statistic for statistic in statistics if statistic.n]
    sample = filled[:: 1 + len(filled) // _ORIGIN_SAMPLE]
    profiles = [assemble.profile(equations.coordinates.wide, statistic, numbers_only=True) for statistic in sample]
    means = [np.where(own.weight > 0, own.mean, equations.coordinates.centre) for own in profiles]
    return replace(equations.coordinates, centre=np.median(means, axis=0))


def _break(
    frame: Frame, stack: Array, n: Array, ranges: list[PartitionRange], whole: Fits, rounding: Array, mapper: Mapper
) -> Finding:
    filled = np.flatnonzero(n)
    if not (found := best_break(frame, stack if n.all() else stack[filled], int(n.sum()), whole, rounding, mapper)):
        return not_computed("break", f"It takes {2 * MIN_PARTITIONS_BESIDE_BREAK} partitions to look for one.")
    columns = {
        "partition": np.array([ranges[index].first for index in filled[found.first_after]], object),
        "n": n.sum(),
        "loss": found.loss,
        "best_loss": found.best_loss,
        "regret": found.loss - found.best_loss,
        "relative_regret": found.relative_regret,
    }
    return Finding("break", columns)
