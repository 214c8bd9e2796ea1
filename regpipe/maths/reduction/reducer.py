"""A pass over the rows, as three pure functions. `scan` runs any reducer, on threads or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Any

from regpipe.maths.columns.rows import Rows
from regpipe.maths.equations.preconditioner import Preconditioner
from regpipe.maths.reduction.slices import Sized, Slices
from regpipe.maths.statistic import Grouping, Tally


class Reducer[State: Sized](ABC):
    """Merging the states of any batches, in any order, must give the state of all their rows, up to rounding.

    A reducer is pickled to every worker, so it should hold only what a batch needs.
    """

    name: str  # of its progress bar
    groupings: tuple[Grouping, ...] = ()  # those that it accumulates, which decide the labels read and the kernel
    preconditioner: Preconditioner | None = None  # whose residuals the rows need as further columns
    copies = 1  # that it makes of a batch's columns. With more, batches are smaller; with 0, a row group may be one
    folds = 1  # how many folds of the rows to keep apart
    # All that the state depends on, besides the design and the rows. With a key, the state is kept for each partition
    # and cached between runs, so it must be a Struct or a dataclass, of arrays and plain values. Without a key, as
    # when the state depends on β̂, every file is read.
    key: object = None

    @abstractmethod
    def empty(self) -> State: ...

    @abstractmethod
    def summarise(self, rows: Rows, tally: Tally) -> State:
        """The state of one batch, which may have no rows. `tally` tells of those that were left out."""

    @staticmethod
    @abstractmethod
    def merge(states: Sequence[State]) -> State: ...

    def is_finite(self, state: State) -> bool:
        """Whether a state proves that its rows had no NaN or infinity, which spares the scan searching for them."""
        return False


type Passes[Result] = Generator[Reducer[Any], Slices[Any], Result]
"""A calculation that needs the rows. It asks for each pass with `slices = yield reducer`."""


def result_of[Result](calculation: Result | Passes[Result]) -> Passes[Result]:
    """For `yield from` a calculation that may need no pass."""
    return (yield from calculation) if isinstance(calculation, Generator) else calculation
