"""The pass that every fit starts with: Σ w·xxᵀ, x being the constant, the terms and the responses."""

from dataclasses import dataclass

from regpipe.formula.design import Design
from regpipe.maths.columns.rows import Rows
from regpipe.maths.equations.preconditioner import Preconditioner
from regpipe.maths.reduction.reducer import Reducer
from regpipe.maths.statistic import Statistic, Tally, gram_groupings, merge, summarise


@dataclass
class Products(Reducer[Statistic]):
    """With a preconditioner, it refines an earlier pass: x also has the residuals of the columns that cancelled."""

    design: Design
    preconditioner: Preconditioner | None = None
    folds: int = 1

    def __post_init__(self) -> None:
        residuals = self.preconditioner.count if self.preconditioner else 0
        self.name, self.copies = ("Refining", 1) if residuals else ("Scanning", 0)
        self.groupings = gram_groupings(self.design.layout.widened(residuals))
        self.key = (self.preconditioner,)

    def empty(self) -> Statistic:
        return Statistic()

    def summarise(self, rows: Rows, tally: Tally) -> Statistic:
        statistic = summarise(self.design.layout, self.groupings, rows, tally)
        self.design.require_within_limit(statistic)  # so that an id with a million levels is refused at once
        return statistic

    merge = staticmethod(merge)

    def is_finite(self, state: Statistic) -> bool:
        return state.is_finite
