"""What runs inside the graph. Every task can be run twice without harm."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from operator import attrgetter
from types import GenericAlias
from typing import Any

from regpipe.data.batches import Batch, Reader, RowGroups
from regpipe.data.columns import Selection
from regpipe.maths.columns.rows import Rows
from regpipe.maths.reduction.slices import Label, Sized, Slices
from regpipe.maths.statistic import Tally
from regpipe.plan.reuse import Cached
from regpipe.scan.progress import Progress
from regpipe.scan.reducing import BatchReducer
from regpipe.scan.splits import Split
from regpipe.store.cache import StatisticsCache
from regpipe.tuning import Tuning


@dataclass(frozen=True)
class ShardRead:
    """Where the states of a shard's files come from, and the key to cache them under, if they are not cached yet."""

    partition: int
    parts: list[Split | Cached]
    key: str | None = None


@dataclass(frozen=True)
class Scanned[State: Sized]:
    slices: Slices[State]
    rows_read: int = 0
    files_reread: int = 0  # because their cached states were damaged


@dataclass(frozen=True)
class Scanner[State: Sized]:
    """All that a task needs to know of its pass."""

    batch_reducer: BatchReducer[State]
    selection: Selection
    cache: StatisticsCache | None
    tuning: Tuning
    threads: int
    progress: Progress

    def read(self, shards: list[ShardRead]) -> Scanned[State]:
        """Some shards, or a part of one."""
        found = []
        for shard in shards:
            scanned = join(*(self._gather(shard.partition, part) for part in shard.parts))
            found.append(self.store(shard.key, scanned) if shard.key else scanned)
        return join(*found)

    def store(self, key: str, scanned: Scanned[State]) -> Scanned[State]:
        assert self.cache
        self.cache.put(key, list(scanned.slices.pooled(attrgetter("fold")).values()))
        return scanned

    def _gather(self, partition: int, part: Split | Cached) -> Scanned[State]:
        reducer = self.batch_reducer.reducer
        if isinstance(part, Split):
            folds, rows = self._scan(part)
        else:
            assert self.cache
            self.progress.advance(0, 0)  # which raises if the pass has been stopped
            stored_as: Any = GenericAlias(list, type(reducer.empty()))  # list[State], for msgspec
            folds, rows = self.cache.get(part.key, stored_as) or [], 0
            if not folds:
                reread = self._gather(partition, Split([RowGroups(file, 0) for file in part.files], part.added))
                return self.store(part.key, replace(reread, files_reread=len(part.files)))
        states = {Label(partition, fold, part.added): state for fold, state in enumerate(folds)}
        return Scanned(Slices(states, reducer.merge, 2 * self.tuning.partition_bytes), rows)

    def _scan(self, split: Split) -> tuple[list[State], int]:
        """The state of each fold, and how many rows were read."""
        reducer, parallel = self.batch_reducer.reducer, split.oversized and self.threads > 1
        condition, batch_rows = self.batch_reducer.maker.condition, self.batch_reducer.batch_rows
        reader = Reader(self.selection, condition, batch_rows, self.progress.advance, parallel, self.tuning)
        batches = reader.batches(split.row_groups)
        folds = self.batch_reducer(_read_ahead(batches) if parallel else batches)
        if reader.rows_skipped:
            skipped = reducer.summarise(Rows(0, [], {}), Tally(filtered=reader.rows_skipped))
            folds[0] = reducer.merge([folds[0], skipped])
        return folds, reader.rows_read


def join[State: Sized](*parts: Scanned[State]) -> Scanned[State]:
    """Neighbours, in order."""
    first, *later = parts
    if not later:
        return first
    slices = first.slices.joined(*(part.slices for part in later))
    return Scanned(slices, sum(part.rows_read for part in parts), sum(part.files_reread for part in parts))


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Decode the next batch while this one is summed."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch
