"""What robust covariances share: V = (XᵀWX)⁻¹·M·(XᵀWX)⁻¹, where M comes from the scores w·e·x in a second pass.

A kind says which sums of the scores it takes (`tables`, `weigh`), and how they make M (`meat`).
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regpipe.maths.arrays import Array, diagonal, per_level, ratio
from regpipe.maths.columns.frame import Frame
from regpipe.maths.columns.layout import Layout
from regpipe.maths.columns.linear import Linear, shifted
from regpipe.maths.columns.rows import Rows
from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.inference.covariance import Covariance, Errors
from regpipe.maths.reduction.reducer import Passes, Reducer
from regpipe.maths.statistic import Grouping, Statistic, Tally, accumulate, merge

# A variance that keeps less than this share of what went into it is summed again on its own. That happens to a
# coefficient of some quiet rows when other rows are far noisier.
_NEEDED_SHARE = 1e-9


@dataclass(frozen=True)
class ScoreSums:
    by_response: tuple[Statistic, ...]  # the kind's `tables`
    facts: Statistic  # whatever else it needs to know of the rows

    @property
    def nbytes(self) -> int:
        return sum(statistic.nbytes for statistic in (*self.by_response, self.facts))


@dataclass(frozen=True)
class Meat:
    matrix: Array  # M, with its small-sample factor: responses × groups × positions × positions
    squares: Array  # its diagonal before anything is subtracted from it
    clusters: Array | None = None


class Sandwich(Reducer[ScoreSums]):
    """The residuals e are scaled so that Σ w·e² = 1, or fourth powers of the data could overflow."""

    name, copies = "Standard errors", 2

    def __init__(self, equations: NormalEquations, clusters: tuple[str, ...], combinations: Array | None) -> None:
        """For the scores of Z's terms, or of some combinations of them: groups × terms × combinations."""
        coordinates, frame, terms = equations.coordinates, equations.frame, equations.frame.term_count
        self.clusters, self.preconditioner, self.origin = clusters, coordinates.preconditioner, coordinates.origin
        self.responses, self.absorbed = frame.layout.responses, frame.layout.absorbed
        if combinations is None and equations.absorbed:  # a column less its effects is no column of the frame
            combinations = np.broadcast_to(np.eye(terms), (frame.group_count, terms, terms))
        outputs = equations.residual() * ratio(1, np.sqrt(equations.rss), 0)[:, None]
        # The frame of the columns that are summed, and the positions in it of those whose scores are wanted.
        self.frame, self.positions = coordinates.wide, coordinates.wide_positions[frame.terms]
        if combinations is not None:
            outputs = np.concatenate([equations.padded(combinations), outputs], axis=2)
            layout = Layout.numeric(combinations.shape[2], False, self.responses, frame.layout.by)
            self.frame = Frame(layout, {}, {}, frame.groups)
            self.positions = self.frame.plain_terms
        self._outputs, self._sums_outputs = as_function(equations, outputs), combinations is not None
        self.groupings = self.tables()

    @abstractmethod
    def tables(self) -> tuple[Grouping, ...]:
        """The sums to take of the columns of `frame`."""

    @abstractmethod
    def weigh(self, rows: Rows, score: Array) -> Array:
        """Each row's weight in the sums, given its w·e."""

    @abstractmethod
    def meat(self, equations: NormalEquations, sums: ScoreSums) -> Meat: ...

    def facts(self, rows: Rows) -> Statistic:
        return Statistic()

    @classmethod
    def errors(cls, equations: NormalEquations, clusters: tuple[str, ...]) -> Passes[Errors]:
        root, orthonormal, rss = equations.root, equations.orthonormal, equations.rss
        meat = yield from cls(equations, clusters, None)._summed(equations)
        rotated = orthonormal @ meat.matrix @ orthonormal.mT * rss.T[:, :, None, None]
        variances = np.moveaxis(np.vecdot(root @ rotated, root), 0, -1)
        uncancelled = root**2 @ (orthonormal**2 @ np.moveaxis(meat.squares, 0, -1)) * rss[:, None]
        if (lost := (np.abs(variances) < _NEEDED_SHARE * uncancelled).any(axis=(0, 2))).any():
            influence = (root[:, lost] @ orthonormal).mT  # the columns whose scores add up to those estimates' errors
            own = yield from cls(equations, clusters, influence)._summed(equations)
            variances[:, lost] = np.moveaxis(diagonal(own.matrix), 0, -1) * rss[:, None]
        freedom = equations.freedom if meat.clusters is None else meat.clusters - 1
        return Errors(Covariance(equations.variance, freedom, rotated, meat.clusters), variances)

    def _summed(self, equations: NormalEquations) -> Passes[Meat]:
        slices = yield self
        meat, wanted = self.meat(equations, slices.total), self.positions
        return Meat(meat.matrix[..., wanted[:, None], wanted], meat.squares[..., wanted], meat.clusters)

    def empty(self) -> ScoreSums:
        return ScoreSums((Statistic(),) * self.responses, Statistic())

    def summarise(self, rows: Rows, tally: Tally) -> ScoreSums:
        if not rows.size:
            return self.empty()
        rows = shifted(self._outputs.frame, rows, self.origin)
        outputs = self._outputs(rows)
        if self._outputs.effects and (singleton := np.isnan(outputs[0])).any():
            rows, outputs = rows.take(np.flatnonzero(~singleton)), outputs[:, ~singleton]
        if not rows.size:
            return self.empty()
        summed, residuals, statistics = rows, outputs, []
        if self._sums_outputs:
            summed, residuals = replace(rows, columns=outputs), outputs[self.frame.layout.response_columns]
        for residual in residuals:
            score = residual if rows.weights is None else residual * rows.weights
            weighted = replace(summed, weights=self.weigh(rows, score))
            statistics.append(Statistic(tuple(accumulate(grouping, weighted) for grouping in self.groupings)))
        return ScoreSums(tuple(statistics), self.facts(rows))

    @staticmethod
    def merge(states: Sequence[ScoreSums]) -> ScoreSums:
        by_response = tuple(map(merge, zip(*(state.by_response for state in states))))
        return ScoreSums(by_response, merge([state.facts for state in states]))

    def is_finite(self, state: ScoreSums) -> bool:
        return all(statistic.is_finite for statistic in state.by_response)


def as_function(equations: NormalEquations, combinations: Array) -> Linear:
    """Combinations of Z (groups × positions × outputs), less their absorbed effects, for the rows that `weigh` gets.

    It gives outputs × rows, with NaN for a singleton.
    """
    coordinates, absorbed = equations.coordinates, equations.absorbed
    coefficients = np.zeros((len(combinations), coordinates.wide.size, combinations.shape[2]))
    coefficients[:, coordinates.wide_positions] = combinations
    if not absorbed:
        return Linear(coordinates.wide, coefficients)
    effects = per_level(absorbed.effects, absorbed.panel.group, -coefficients)
    effects[absorbed.panel.count == 0] = np.nan
    return Linear(coordinates.wide, coefficients, absorbed.panel.lookups(effects))
