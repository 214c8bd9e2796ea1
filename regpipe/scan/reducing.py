"""From a stream of batches to a reducer's state."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from regpipe.data.batches import Batch
from regpipe.maths.reduction.reducer import Reducer
from regpipe.maths.reduction.slices import Sized
from regpipe.maths.statistic import Tally
from regpipe.scan.rows import RowMaker

# Merging many small states at once is quicker than one by one.
_PENDING_COUNT, _PENDING_BYTES = 64, 2**24


@dataclass(frozen=True)
class BatchReducer[State: Sized]:
    reducer: Reducer[State]
    maker: RowMaker
    batch_rows: int

    def __call__(self, batches: Iterator[Batch]) -> list[State]:
        """The state of each fold."""
        pending: list[list[State]] = []
        size = 0
        for states in self._each(batches):
            pending.append(states)
            size += sum(state.nbytes for state in states)
            if len(pending) >= _PENDING_COUNT or size > max(_PENDING_BYTES, pending[0][0].nbytes):
                pending, size = [self._merged(pending)], 0
        return self._merged(pending) or [self.reducer.empty()] * self.reducer.folds

    def _merged(self, pending: list[list[State]]) -> list[State]:
        return [self.reducer.merge(same_fold) for same_fold in zip(*pending)]

    def _each(self, batches: Iterator[Batch]) -> Iterator[list[State]]:
        """Where the reducer would show a NaN or an infinity, the values are not searched for one until it does."""
        trusting = self.reducer.is_finite(self.reducer.empty())
        for batch in batches:
            whole = trusting and not self.reducer.copies and self.maker.gives_views_of(batch)  # so its size is free
            for part in [batch] if whole else batch.cut(self.batch_rows):
                states = self._summarise(part, trusting)
                if trusting and not all(map(self.reducer.is_finite, states)):
                    trusting = False
                    yield from (self._summarise(own, trusting) for own in part.cut(self.batch_rows))
                else:
                    yield states
            del batch, part  # or a row group would still be held while the next is read

    def _summarise(self, batch: Batch, trusting: bool) -> list[State]:
        """The first fold takes the whole tally."""
        rows, tally = self.maker(batch, trusting)
        with np.errstate(all="ignore"):
            if self.reducer.preconditioner and rows.size:
                rows = self.reducer.preconditioner(rows)
            folds = enumerate(self.maker.by_fold(rows))
            return [self.reducer.summarise(own, Tally() if fold else tally) for fold, own in folds]
