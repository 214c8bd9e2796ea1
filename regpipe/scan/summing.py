"""From a stream of batches to the sums of one pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from regpipe.data.batches import Batch
from regpipe.maths.columns.rows import Rows
from regpipe.maths.equations.preconditioner import Preconditioner
from regpipe.maths.statistic import Statistic, gram_groupings, merge, summarise
from regpipe.plan.design import Design
from regpipe.scan.harvest import Sums, merge_sums
from regpipe.scan.rows import FOLD, RowMaker, is_safe_to_square

type Summarise = Callable[[Rows], Sums]

# Merging many small statistics at once is quicker than one by one.
_PENDING_COUNT, _PENDING_BYTES = 64, 2**24


class FirstPass:
    def __init__(self, design: Design, folds: int, extra_columns: int) -> None:
        self.design, self.folds, self.groupings = design, folds, gram_groupings(design.layout.widened(extra_columns))

    def __call__(self, rows: Rows) -> Sums:
        folds = [rows] * self.folds
        if self.folds > 1 and rows.size:
            fold = rows.labels[FOLD].levels[rows.labels[FOLD].codes]
            folds = [rows.take(np.flatnonzero(fold == index)) for index in range(self.folds)]
        sums = tuple(summarise(self.design.layout, self.groupings, own) for own in folds)
        self.design.require_within_limit(sums[0])  # so that an id with a million levels is refused at once
        return sums


@dataclass(frozen=True)
class Summer:
    maker: RowMaker
    preconditioner: Preconditioner | None
    summarise: Summarise
    batch_rows: int

    def __call__(self, batches: Iterator[Batch]) -> Sums:
        """The first statistic also tells of the rows that were left out."""
        total, left_out = _RunningTotal(), _RunningTotal()
        for sums, others in self._each(batches):
            total.add(sums)
            left_out.add((others,))
        first, *rest = total.merged() or self.summarise(Rows(0, [], {}))
        return merge([first, *left_out.merged()]), *rest

    def _each(self, batches: Iterator[Batch]) -> Iterator[tuple[Sums, Statistic]]:
        """Until the sums show a NaN or an infinity, the values are not searched for one."""
        trusting = True
        for batch in batches:
            for part in [batch] if trusting and self._needs_no_copy(batch) else batch.cut(self.batch_rows):
                result = self._sum(part, trusting)
                if trusting and not _are_finite(result[0]):
                    trusting = False
                    yield from (self._sum(own, trusting) for own in part.cut(self.batch_rows))
                else:
                    yield result
            del batch, part  # or a row group would still be held while the next is read

    def _needs_no_copy(self, batch: Batch) -> bool:
        """Then its size costs no memory, and Python's work for it is done once."""
        return isinstance(self.summarise, FirstPass) and not self.preconditioner and self.maker.gives_views_of(batch)

    def _sum(self, batch: Batch, trusting: bool) -> tuple[Sums, Statistic]:
        rows, left_out = self.maker(batch, trusting)
        with np.errstate(all="ignore"):
            return self.summarise(self.preconditioner(rows) if self.preconditioner and rows.size else rows), left_out


class _RunningTotal:
    def __init__(self) -> None:
        self._pending: list[Sums] = []
        self._bytes = 0

    def add(self, sums: Sums) -> None:
        self._pending.append(sums)
        self._bytes += sum(statistic.nbytes for statistic in sums)
        if len(self._pending) >= _PENDING_COUNT or self._bytes > max(_PENDING_BYTES, self._pending[0][0].nbytes):
            self._pending, self._bytes = [self.merged()], 0

    def merged(self) -> Sums:
        return merge_sums(self._pending)


def _are_finite(sums: Sums) -> bool:
    """A NaN, an infinity or a huge value in any column shows in the sums or their origin."""
    tables = (cells for statistic in sums for cells in statistic.tables if cells.grouping.columns)
    return all(is_safe_to_square(values) for cells in tables for values in (cells.sums, cells.origin))
