"""What runs inside the graph. Every task can be run twice without harm."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from regpipe.data.batches import Batch, Reader, RowGroups
from regpipe.data.columns import Selection
from regpipe.maths.statistic import Statistic, Tally, merge
from regpipe.plan.reuse import Stored
from regpipe.plan.shards import PartitionRange
from regpipe.scan.harvest import Harvest, Part, Sums, combine, merge_sums
from regpipe.scan.progress import Progress
from regpipe.scan.splits import Piece
from regpipe.scan.summing import Summer
from regpipe.store.cache import StatisticsCache


@dataclass(frozen=True)
class Work:
    """How to get the statistics of a shard, and the key to store them under, if they are not stored yet."""

    extent: PartitionRange
    items: list[Piece | Stored]
    key: str | None = None


@dataclass(frozen=True)
class Recipe:
    """All that a task needs to know of the run."""

    selection: Selection
    summer: Summer
    cache: StatisticsCache | None
    threads: int
    progress: Progress


def read(recipe: Recipe, works: list[Work]) -> Harvest:
    """Some shards, or a part of one."""
    harvests = []
    for work in works:
        harvest = combine(*(_gather(recipe, work.extent, item) for item in work.items))
        harvests.append(store(recipe, work.key, harvest) if work.key else harvest)
    return combine(*harvests)


def store(recipe: Recipe, key: str, harvest: Harvest) -> Harvest:
    assert recipe.cache
    recipe.cache.put(key, harvest.parts[0].sums)
    return harvest


def total(harvest: Harvest) -> tuple[Harvest, Sums]:
    return harvest, merge_sums(part.sums for part in harvest.parts)


def _gather(recipe: Recipe, extent: PartitionRange, item: Piece | Stored) -> Harvest:
    if isinstance(item, Piece):
        sums, rows = _scan(recipe, item)
        return Harvest((Part(extent, sums),), (merge(sums),) if item.added else (), rows_read=rows)
    assert recipe.cache
    recipe.progress.advance(0, 0)
    if (found := recipe.cache.get(item.key, Sums)) is not None:
        return Harvest((Part(extent, found),), (merge(found),) if item.added else ())
    reread = _gather(recipe, extent, Piece([RowGroups(file, 0) for file in item.files], item.added))
    return store(recipe, item.key, replace(reread, files_reread=len(item.files)))


def _scan(recipe: Recipe, piece: Piece) -> tuple[Sums, int]:
    parallel = piece.oversized and recipe.threads > 1
    summer = recipe.summer
    reader = Reader(recipe.selection, summer.maker.condition, summer.batch_rows, recipe.progress.advance, parallel)
    batches = reader.batches(piece.shares)
    first, *rest = summer(_read_ahead(batches) if parallel else batches)
    if reader.rows_skipped:
        first = merge([first, Statistic(tally=Tally(filtered=reader.rows_skipped))])
    return (first, *rest), reader.rows_read


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Decode the next batch while this one is summed."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch
