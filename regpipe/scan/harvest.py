"""What the graph's tasks pass on: statistics by partition, pooled as far as memory requires."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from regpipe.maths.estimators.penalised import FOLDS
from regpipe.maths.statistic import Statistic, merge
from regpipe.plan.shards import HELD_OUT_BYTES, PartitionRange

Sums = tuple[Statistic, ...]
"""One statistic; or one for each fold of rows; or in a second pass, one for each response."""


@dataclass(frozen=True)
class Part:
    extent: PartitionRange
    sums: Sums


@dataclass(frozen=True)
class Harvest:
    parts: tuple[Part, ...]
    added: tuple[Statistic, ...] = ()  # of the files that are new since the previous run
    files_reread: int = 0  # because their stored statistics were damaged
    rows_read: int = 0


def merge_sums(parts: Iterable[Sums]) -> Sums:
    return tuple(merge(same) for same in zip(*parts))


def pooled(parts: Sequence[Part]) -> Part:
    return Part(sum((part.extent for part in parts[1:]), parts[0].extent), merge_sums(part.sums for part in parts))


def combine(*harvests: Harvest) -> Harvest:
    """Neighbours, in order. Pieces of one partition become one part."""
    if len(harvests) == 1:
        return harvests[0]
    runs: list[list[Part]] = []
    for part in (part for harvest in harvests for part in harvest.parts):
        if runs and (part.extent.first == runs[-1][-1].extent.last or part.extent == runs[-1][-1].extent):
            runs[-1].append(part)
        else:
            runs.append([part])
    parts = [_joined(run) for run in runs]
    while (
        len(parts) >= 2 * FOLDS
        and sum(statistic.nbytes for part in parts for statistic in part.sums) > 2 * HELD_OUT_BYTES
    ):
        parts = [pooled(parts[start : start + 2]) for start in range(0, len(parts), 2)]
    added = [statistic for harvest in harvests for statistic in harvest.added]
    reread, rows = sum(harvest.files_reread for harvest in harvests), sum(harvest.rows_read for harvest in harvests)
    return Harvest(tuple(parts), (merge(added),) if added else (), reread, rows)


def _joined(run: list[Part]) -> Part:
    """Each piece of a shard carries the shard's whole extent, which must count once."""
    if len(run) == 1:
        return run[0]
    first, *later = dict.fromkeys(part.extent for part in run)
    return Part(sum(later, first), merge_sums(part.sums for part in run))
