"""Errors that are correlated within clusters: M = G/(G - 1) · (n - 1)/(n - K) · Σ ssᵀ, s being a cluster's Σ w·e·x.

With two cluster columns, M is that of each less that of their intersection, and G is the smaller count. K is the rank,
less that of the absorbed effects that are nested in a cluster.
"""

import numpy as np

from regpipe.maths.arrays import Array, diagonal, products_by_group, ratio
from regpipe.maths.columns.levels import marks
from regpipe.maths.columns.rows import Rows
from regpipe.maths.equations import assemble
from regpipe.maths.equations.absorb.rank import rank_of
from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.inference.sandwich import Meat, Sandwich, ScoreSums
from regpipe.maths.statistic import Grouping, Statistic, accumulate, sum_groupings


class Clustered(Sandwich):
    def tables(self) -> tuple[Grouping, ...]:
        return sum_groupings(self.frame.layout, self._signs)

    def weigh(self, rows: Rows, score: Array) -> Array:
        return score

    def facts(self, rows: Rows) -> Statistic:
        """An effect is nested in a cluster if a number that stands for the cluster never varies within a level."""
        if not self._maybe_nested:
            return Statistic()
        marked = rows.unweighted([marks(labels.levels)[labels.codes] for labels in rows.keys(self.clusters)])
        columns = tuple(range(len(self.clusters)))
        keys = [tuple(dict.fromkeys((*self.frame.layout.by, effect))) for effect in self._maybe_nested]
        return Statistic(tuple(accumulate(Grouping(key, columns, len(columns)), marked) for key in keys))

    def meat(self, equations: NormalEquations, sums: ScoreSums) -> Meat:
        ways = {key: self._products(sums, key) for key in self._signs}
        clusters = np.min([count for _, count in ways.values()], axis=0)
        n, rank = equations.n, equations.rank - self._nested_rank(equations, sums.facts)
        correction = (ratio(clusters, clusters - 1) * ratio(n - 1, (n - rank) * (equations.freedom > 0)))[:, None, None]
        parts = np.stack([self._signs[key] * products * correction for key, (products, _) in ways.items()])
        return Meat(parts.sum(axis=0), np.abs(diagonal(parts)).sum(axis=0), clusters)

    @property
    def _signs(self) -> dict[tuple[str, ...], int]:
        """The factors that scores are summed by, each set with its sign in M."""
        by = self.frame.layout.by
        intersection = {by + self.clusters: -1} if len(self.clusters) == 2 else {}
        return {(*by, cluster): 1 for cluster in self.clusters} | intersection

    @property
    def _maybe_nested(self) -> list[str]:
        return [effect for effect in self.absorbed if effect not in self.clusters]

    def _products(self, sums: ScoreSums, key: tuple[str, ...]) -> tuple[Array, Array]:
        """Σ ssᵀ (responses × groups × positions × positions), and each group's number of clusters."""
        frame, products = self.frame, []
        for statistic in sums.by_response:
            table, scores = assemble.totals(frame, statistic, key, np.zeros((frame.group_count, frame.size)))
            group = assemble.groups_of(frame, table.keys_of(frame.layout.by), len(table))
            products.append(products_by_group(scores, scores, group, frame.group_count))
        return np.stack(products), np.bincount(group, minlength=frame.group_count)

    def _nested_rank(self, equations: NormalEquations, nesting: Statistic) -> Array:
        """The rank of the effects that are nested in the clusters, taken together, less the constant."""
        rank = np.zeros(self.frame.group_count, int)
        if not (absorbed := equations.absorbed):
            return rank
        nested = np.ones((len(rank), len(self.absorbed)), bool)
        for effect in self._maybe_nested:
            table = nesting.table((*self.frame.layout.by, effect))
            spreads = [assemble.group_totals(self.frame, table, own) for own in table.squares().T]
            nested[:, self.absorbed.index(effect)] = np.equal(spreads, 0).any(axis=0)
        for chosen in np.unique(nested[nested.any(axis=1)], axis=0):
            own = absorbed.rank if chosen.all() else rank_of(absorbed.panel, np.flatnonzero(chosen).tolist())
            rank += (nested == chosen).all(axis=1) * (own - 1)
        return rank
