"""Robust and clustered covariances, from a second pass that has the residuals."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regpipe.maths.arrays import Array, diagonal, per_level, products_by_group, ratio
from regpipe.maths.columns.frame import Frame
from regpipe.maths.columns.layout import Layout
from regpipe.maths.columns.levels import marks
from regpipe.maths.columns.linear import Linear, Lookup, shifted
from regpipe.maths.columns.rows import Rows
from regpipe.maths.equations import assemble
from regpipe.maths.equations.absorb.rank import rank_of
from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.statistic import Grouping, Statistic, accumulate, gram_groupings, sum_groupings


@dataclass(frozen=True)
class Covariance:
    """Of the coefficients of the orthonormal terms; `NormalEquations.root` turns it into that of the terms."""

    variance: Array  # groups × responses: σ̂²
    freedom: Array  # of the t distribution
    meat: Array | None = None  # responses × groups × terms × terms; none stands for σ̂² times the identity
    clusters: Array | None = None

    def of_coefficients(self, root: Array) -> Array:
        """Each coefficient's variance: groups × terms × responses."""
        if self.meat is None:
            return np.vecdot(root, root)[:, :, None] * self.variance[:, None]
        return np.moveaxis(np.vecdot(root @ self.meat, root), 0, -1)


def iid(equations: NormalEquations) -> Covariance:
    freedom = equations.n - equations.rank
    return Covariance(ratio(equations.rss, freedom[:, None]), freedom)


@dataclass(frozen=True)
class Meat:
    """Σ ssᵀ over the rows or the clusters, s being the sum of w·e·z, times the small-sample factor.

    The residuals e are scaled to a sum of squares of one, or fourth powers of the data could overflow.
    """

    products: Array  # responses × groups × columns × columns
    squares: Array  # its diagonal before two-way clustering subtracts anything
    clusters: Array | None

    def covariance(self, equations: NormalEquations) -> Covariance:
        plain, orthonormal = iid(equations), equations.orthonormal
        meat = orthonormal @ self.products @ orthonormal.mT * equations.rss.T[:, :, None, None]
        freedom = plain.freedom if self.clusters is None else self.clusters - 1
        return Covariance(plain.variance, freedom, meat, self.clusters)

    def magnitudes(self, equations: NormalEquations) -> Array:
        """What each coefficient's variance would be if nothing cancelled in it: groups × terms × responses."""
        return (
            equations.root**2 @ (equations.orthonormal**2 @ np.moveaxis(self.squares, 0, -1)) * equations.rss[:, None]
        )

    def variances(self, equations: NormalEquations) -> Array:
        """Where the columns are the influences of some coefficients: groups × those × responses."""
        return np.moveaxis(diagonal(self.products), 0, -1) * equations.rss[:, None]


@dataclass(frozen=True)
class Scores:
    """What the second pass does to a batch. It gives a statistic for each response, and one on nesting."""

    frame: Frame  # the wide one
    origin: Array
    outputs: Linear  # any columns that must be computed, then the residuals; NaN for a singleton
    scored: Frame  # of what is summed: the frame itself, or the outputs
    positions: Array  # in that, of the columns whose scores are wanted
    clusters: tuple[str, ...]

    @classmethod
    def of(cls, equations: NormalEquations, clusters: tuple[str, ...], combinations: Array | None = None) -> Scores:
        """For Z's terms, or for some combinations of them: groups × terms × combinations."""
        coordinates, frame, absorbed = equations.coordinates, equations.frame, equations.absorbed
        wide, outputs = coordinates.wide, equations.residual() * ratio(1, np.sqrt(equations.rss), 0)[:, None]
        scored, positions = wide, coordinates.source[frame.terms]
        if combinations is None and absorbed:  # a column less its effects is no column of the frame
            combinations = np.broadcast_to(
                np.eye(equations.terms), (frame.group_count, equations.terms, equations.terms)
            )
        if combinations is not None:
            outputs = np.concatenate([equations.by_position(combinations), outputs], axis=2)
            layout = Layout.numeric(combinations.shape[2], False, frame.layout.responses, frame.layout.by)
            scored, positions = Frame(layout, {}, {}, frame.groups), 1 + np.arange(combinations.shape[2])
        coefficients = np.zeros((frame.group_count, wide.size, outputs.shape[2]))
        coefficients[:, coordinates.source] = outputs
        effects: tuple[Lookup, ...] = ()
        if absorbed:
            values = per_level(absorbed.effects, absorbed.panel.group, -coefficients)
            effects = absorbed.panel.lookups(np.where(absorbed.panel.count[:, None] > 0, values, np.nan))
        return cls(wide, coordinates.origin, Linear(wide, coefficients, effects), scored, positions, clusters)

    @property
    def _responses(self) -> int:
        computed = 0 if self.scored is self.frame else len(self.positions)
        return self.outputs.coefficients.shape[2] - computed

    @cached_property
    def _ways(self) -> list[tuple[str, ...]]:
        """The keys that scores are summed by: each cluster column, and with two of them their intersection."""
        ways = [(cluster,) for cluster in self.clusters] + [self.clusters] * (len(self.clusters) == 2)
        return [self.frame.layout.by + way for way in ways]

    @cached_property
    def _groupings(self) -> tuple[Grouping, ...]:
        layout = self.scored.layout
        return sum_groupings(layout, self._ways) if self.clusters else gram_groupings(layout, centred=False)

    @property
    def _maybe_nested(self) -> list[str]:
        return [effect for effect in self.frame.layout.absorbed if self.clusters and effect not in self.clusters]

    def __call__(self, rows: Rows) -> tuple[Statistic, ...]:
        nothing = (Statistic(),) * (self._responses + 1)
        if not rows.size:
            return nothing
        rows = shifted(self.frame, rows, self.origin)
        outputs = self.outputs(rows)
        if self.scored is not self.frame:
            rows = replace(rows, columns=outputs)
        if self.outputs.effects and (lone := np.isnan(outputs[0])).any():
            rows, outputs = rows.take(np.flatnonzero(~lone)), outputs[-self._responses :, ~lone]
        if not rows.size:
            return nothing
        statistics = []
        for residual in outputs[-self._responses :]:
            score = residual if rows.weights is None else residual * rows.weights
            weighted = replace(rows, weights=score if self.clusters else score * score)
            statistics.append(Statistic(tuple(accumulate(grouping, weighted) for grouping in self._groupings)))
        return (*statistics, self._nesting(rows))

    def _nesting(self, rows: Rows) -> Statistic:
        """An effect is nested in a cluster if a number that stands for the cluster never varies within a level."""
        if not self._maybe_nested:
            return Statistic()
        marked = Rows(
            rows.size, [marks(labels.levels)[labels.codes] for labels in rows.keys(self.clusters)], rows.labels
        )
        columns = tuple(range(len(self.clusters)))
        keys = [tuple(dict.fromkeys((*self.frame.layout.by, effect))) for effect in self._maybe_nested]
        return Statistic(tuple(accumulate(Grouping(key, columns, len(columns)), marked) for key in keys))

    def meat(self, equations: NormalEquations, statistics: tuple[Statistic, ...]) -> Meat:
        frame, wanted = self.scored, (slice(None), self.positions[:, None], self.positions)
        zero, freedom = np.zeros((frame.group_count, frame.size)), equations.n - equations.rank
        if not self.clusters:
            products = np.stack([assemble.gram(frame, statistic, zero)[wanted] for statistic in statistics[:-1]])
            products *= ratio(equations.n, freedom)[:, None, None]
            return Meat(products, diagonal(products), None)
        ways, counts = [], []
        for way in self._ways:
            own = []
            for statistic in statistics[:-1]:
                cells, sums = assemble.totals(frame, statistic, way, zero)
                group = assemble.groups_of(frame, cells.keys_of(frame.layout.by), len(cells))
                own.append(products_by_group(sums, sums, group, frame.group_count)[wanted])
            ways.append(np.stack(own))
            counts.append(np.bincount(group, minlength=frame.group_count))
        clusters, rank = np.min(counts, axis=0), equations.rank - self._nested_rank(equations, statistics[-1])
        factor = ratio(clusters, clusters - 1) * ratio(equations.n - 1, (equations.n - rank) * (freedom > 0))
        both = np.stack(ways) * factor[:, None, None]
        return Meat(both[:2].sum(axis=0) - both[2:].sum(axis=0), diagonal(both).sum(axis=0), clusters)

    def _nested_rank(self, equations: NormalEquations, nesting: Statistic) -> Array:
        """The rank of the effects that are nested in the clusters, taken together, less the constant."""
        rank = np.zeros(self.frame.group_count, int)
        if not (absorbed := equations.absorbed):
            return rank
        nested = np.ones((len(rank), len(self.frame.layout.absorbed)), bool)
        for index, effect in enumerate(self.frame.layout.absorbed):
            if effect in self._maybe_nested:
                cells = nesting.table((*self.frame.layout.by, effect))
                spreads = [assemble.group_totals(self.frame, cells, own) for own in diagonal(cells.sums).T[1:]]
                nested[:, index] = np.equal(spreads, 0).any(axis=0)
        for chosen in np.unique(nested[nested.any(axis=1)], axis=0):
            own = absorbed.rank if chosen.all() else rank_of(absorbed.panel, np.flatnonzero(chosen).tolist())
            rank += (nested == chosen).all(axis=1) * (own - 1)
        return rank
