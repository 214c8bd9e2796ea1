"""What runs inside the graph. Every task can be run twice without harm."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from regpipe.data.batches import Batch, Reader, Share
from regpipe.data.columns import Selection
from regpipe.data.files import File
from regpipe.maths.basis import Basis
from regpipe.maths.layout import Layout
from regpipe.maths.rows import Rows
from regpipe.maths.statistic import Grouping, Statistic, Tally, merge, summarise
from regpipe.plan.bundles import Extent
from regpipe.scan.harvest import Harvest, Part, Sums, combine, merge_sums
from regpipe.scan.pieces import Piece
from regpipe.scan.progress import Meter
from regpipe.scan.rows import FOLD, LARGEST_SUM, RowMaker
from regpipe.store.shelf import Shelf

# Merging many small statistics at once is quicker than one by one.
_PENDING_COUNT, _PENDING_BYTES = 64, 2**24


@dataclass(frozen=True)
class FirstPass:
    layout: Layout
    groupings: tuple[Grouping, ...]
    folds: int

    def __call__(self, rows: Rows) -> Sums:
        folds = [rows] * self.folds
        if self.folds > 1 and rows.size:
            fold = rows.labels[FOLD].levels[rows.labels[FOLD].codes]
            folds = [rows.take(np.flatnonzero(fold == index)) for index in range(self.folds)]
        return tuple(summarise(self.layout, self.groupings, own) for own in folds)


@dataclass(frozen=True)
class Stored:
    """Files whose statistics are on the shelf."""

    key: str
    files: list[File]
    added: bool = False


@dataclass(frozen=True)
class Work:
    """How to get the statistics of a bundle, and the key to store them under, if they are not stored yet."""

    extent: Extent
    items: list[Piece | Stored]
    key: str | None = None


@dataclass(frozen=True)
class Recipe:
    """All that a task needs to know of the run."""

    selection: Selection
    maker: RowMaker
    basis: Basis | None
    summarise: Callable[[Rows], Sums]
    batch_rows: int
    shelf: Shelf | None
    threads: int
    meter: Meter


def read(recipe: Recipe, works: list[Work]) -> Harvest:
    """Some bundles, or a part of one."""
    harvests = []
    for work in works:
        harvest = combine(*(_gather(recipe, work.extent, item) for item in work.items))
        harvests.append(store(recipe, work.key, harvest) if work.key else harvest)
    return combine(*harvests)


def store(recipe: Recipe, key: str, harvest: Harvest) -> Harvest:
    assert recipe.shelf
    recipe.shelf.put(key, harvest.parts[0].sums)
    return harvest


def total(harvest: Harvest) -> tuple[Harvest, Sums]:
    return harvest, merge_sums(part.sums for part in harvest.parts)


def _gather(recipe: Recipe, extent: Extent, item: Piece | Stored) -> Harvest:
    if isinstance(item, Piece):
        sums, rows = _scan(recipe, item)
        return Harvest((Part(extent, sums),), (merge(sums),) if item.added else (), rows_read=rows)
    assert recipe.shelf
    recipe.meter.advance(0, 0)
    if (found := recipe.shelf.get(item.key, Sums)) is not None:
        return Harvest((Part(extent, found),), (merge(found),) if item.added else ())
    reread = _gather(recipe, extent, Piece([Share(file, 0) for file in item.files], item.added))
    return store(recipe, item.key, replace(reread, files_reread=len(item.files)))


def _scan(recipe: Recipe, piece: Piece) -> tuple[Sums, int]:
    parallel = piece.oversized and recipe.threads > 1
    reader = Reader(recipe.selection, recipe.maker.condition, recipe.batch_rows, parallel)
    batches = _read_ahead(reader.batches(piece.shares)) if parallel else reader.batches(piece.shares)
    pending: list[Sums] = []
    left_out: list[Statistic] = []
    count, size, trusting = 0, 0, True
    for batch in batches:
        recipe.meter.advance(batch.rows, sum(span.size for span in batch.spans))
        sums, others = _summarise(recipe, batch, trusting)
        if trusting and not (trusting := _are_tame(sums)):
            sums, others = _summarise(recipe, batch, trusting)
        count += batch.rows
        pending.append(sums)
        left_out.append(others)
        del batch  # or a row group would still be held while the next is read
        size += sum(statistic.nbytes for statistic in pending[-1])
        if len(pending) > 1 and (len(pending) >= _PENDING_COUNT or size > max(_PENDING_BYTES, pending[0][0].nbytes)):
            pending, left_out, size = [merge_sums(pending)], [merge(left_out)], 0
        if len(pending) == 1 and isinstance(recipe.summarise, FirstPass):
            recipe.maker.design.require_within_limit(pending[0][0])
    recipe.meter.advance(0, reader.skipped_size)
    first, *rest = merge_sums(pending) if pending else recipe.summarise(Rows(0, [], {}))
    return (merge([first, *left_out, Statistic(tally=Tally(filtered=reader.skipped_rows))]), *rest), count


def _summarise(recipe: Recipe, batch: Batch, trusting: bool) -> tuple[Sums, Statistic]:
    rows, left_out = recipe.maker(batch, trusting)
    with np.errstate(all="ignore"):
        return recipe.summarise(recipe.basis(rows) if recipe.basis and rows.size else rows), left_out


def _are_tame(sums: Sums) -> bool:
    """A NaN, an infinity or a huge value in any column shows in the sums or their origin."""
    tables = (cells for statistic in sums for cells in statistic.tables if cells.grouping.columns)
    return all(np.vdot(own, own) < LARGEST_SUM for cells in tables for own in (cells.sums, cells.origin))


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Decode the next batch while this one is summed."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch
