"""Robust and clustered covariances, from a second pass that has the residuals."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regpipe.maths import assemble
from regpipe.maths.arrays import Array, products_by_group, ratio
from regpipe.maths.frame import Frame
from regpipe.maths.labels import Labels
from regpipe.maths.layout import Layout
from regpipe.maths.linear import Linear, shifted
from regpipe.maths.rows import Rows
from regpipe.maths.statistic import Grouping, Statistic, accumulate, gram_groupings, sum_groupings
from regpipe.maths.system import System


@dataclass(frozen=True)
class Covariance:
    """The covariance of the coefficients of the orthonormal terms; `System.root` turns it into that of the user's."""

    variance: Array  # groups × responses: σ̂²
    freedom: Array  # of the t distribution
    meat: Array | None = None  # responses × groups × terms × terms; none stands for σ̂² times the identity
    clusters: Array | None = None


def iid(system: System) -> Covariance:
    freedom = system.n - system.rank
    return Covariance(ratio(system.rss, freedom[:, None]), freedom)


@dataclass(frozen=True)
class Scores:
    """What the second pass does to a batch. It gives a statistic for each response, and one on nesting."""

    frame: Frame
    origin: Array
    demeaned: Linear | None  # with absorbed effects: every column less its effects, NaN for a singleton
    residuals: Linear
    clusters: tuple[str, ...]

    @classmethod
    def of(cls, system: System, clusters: tuple[str, ...]) -> Scores:
        frame, demeaned = system.frame, None
        scored = frame
        if absorbed := system.absorbed:
            layout = frame.layout
            scored = Frame(
                Layout.numeric(frame.starts[-1] - 1, False, layout.responses, layout.by), {}, {}, frame.groups
            )
            lone = np.concatenate(absorbed.singletons.remaining) == 0
            effects = absorbed.panel.lookups(np.where(lone[:, None], np.nan, -absorbed.effects[:, 1:]))
            demeaned = Linear(frame, np.tile(np.eye(frame.size)[:, 1:], (frame.group_count, 1, 1)), effects)
        residuals = Linear(scored, system.by_position(system.factorisation.in_basis[:, system.terms :].mT))
        return cls(frame, system.coordinates.origin, demeaned, residuals, clusters)

    @cached_property
    def _ways(self) -> list[tuple[str, ...]]:
        """The keys that scores are summed by: each cluster column, and with two of them their intersection."""
        ways = [(cluster,) for cluster in self.clusters] + [self.clusters] * (len(self.clusters) == 2)
        return [self.frame.layout.by + way for way in ways]

    @cached_property
    def _groupings(self) -> tuple[Grouping, ...]:
        layout = self.residuals.frame.layout
        return sum_groupings(layout, self._ways) if self.clusters else gram_groupings(layout)

    @property
    def _maybe_nested(self) -> list[str]:
        return [effect for effect in self.frame.layout.absorbed if self.clusters and effect not in self.clusters]

    def __call__(self, rows: Rows) -> tuple[Statistic, ...]:
        rows = shifted(self.frame, rows, self.origin) if rows.size else rows
        if self.demeaned and rows.size:
            rows = replace(rows, columns=self.demeaned(rows))
            if (lone := np.isnan(rows.columns[0])).any():
                rows = rows.take(np.flatnonzero(~lone))
        if not rows.size:
            return (Statistic(),) * (self.frame.layout.responses + 1)
        statistics = []
        for residual in self.residuals(rows):
            score = residual if rows.weights is None else residual * rows.weights
            weighted = replace(rows, weights=score if self.clusters else score * score)
            statistics.append(Statistic(tuple(accumulate(grouping, weighted) for grouping in self._groupings)))
        return (*statistics, self._nesting(rows))

    def _nesting(self, rows: Rows) -> Statistic:
        """An effect is nested in a cluster if a number that stands for the cluster never varies within a level."""
        if not self._maybe_nested:
            return Statistic()
        marks = Rows(rows.size, [_marks(labels) for labels in rows.keys(self.clusters)], rows.labels)
        columns = tuple(range(len(self.clusters)))
        keys = [tuple(dict.fromkeys((*self.frame.layout.by, effect))) for effect in self._maybe_nested]
        return Statistic(tuple(accumulate(Grouping(key, columns, len(columns)), marks) for key in keys))

    def covariance(self, system: System, statistics: tuple[Statistic, ...]) -> Covariance:
        frame, terms = self.residuals.frame, system.frame.terms
        zero = np.zeros((frame.group_count, frame.layout.columns))
        plain = iid(system)
        meats, counts = [], []
        for statistic in statistics[:-1]:
            meat = 0.0 if self.clusters else assemble.gram(frame, statistic, zero)
            for way, sign in zip(self._ways, (1, 1, -1)):
                cells, sums = assemble.totals(frame, statistic, way, zero)
                group = assemble.groups_of(frame, cells.keys_of(frame.layout.by), len(cells))
                meat = meat + sign * products_by_group(sums, sums, group, frame.group_count)
                counts.append(np.bincount(group, minlength=frame.group_count))
            meats.append(np.asarray(meat)[:, terms, terms])
        orthonormal = system.factorisation.in_basis[:, : system.terms, : system.terms] * system.normalisers[:, :, None]
        meat = orthonormal @ np.stack(meats) @ orthonormal.mT
        if not self.clusters:
            return replace(plain, meat=meat * ratio(system.n, plain.freedom)[:, None, None])
        clusters = np.min(counts, axis=0)
        rank = system.rank - self._nested_levels(system, statistics[-1])
        factor = ratio(clusters, clusters - 1) * ratio(system.n - 1, (system.n - rank) * (plain.freedom > 0))
        return Covariance(plain.variance, clusters - 1, meat * factor[:, None, None], clusters)

    def _nested_levels(self, system: System, nesting: Statistic) -> Array:
        total = np.zeros(self.frame.group_count)
        for effect, levels in zip(self.frame.layout.absorbed, system.absorbed.levels() if system.absorbed else []):
            nested = np.array(True)
            if effect in self._maybe_nested:
                cells = nesting.table((*self.frame.layout.by, effect))
                spreads = [cells.sums[:, j, j] for j in range(1, len(self.clusters) + 1)]
                nested = np.any([assemble.group_totals(self.frame, cells, spread) == 0 for spread in spreads], axis=0)
            total += nested * (levels - 1)
        return total


def _marks(labels: Labels) -> Array:
    levels = labels.levels
    if levels.dtype.kind == "O":
        levels = np.array([zlib.crc32(str(level).encode()) for level in levels])
    elif levels.dtype.kind in "mM":
        levels = levels.astype(f"{levels.dtype.kind}8[us]").view(np.int64)
    if levels.dtype.kind == "i":
        levels = np.fmod(levels.astype(np.int64), 2**53 - 111)  # a prime, so that large ids stay distinct as floats
    return levels.astype(np.float64)[labels.codes]
