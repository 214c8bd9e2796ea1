"""Absorbed effects: the projection of every column on the indicators of their levels, from sums alone.

With D the indicators, it solves (DᵀWD)α = DᵀWZ. The largest effect is eliminated exactly, which is all for one effect.
Conjugate gradients solve for the others. Groups share no level, so one solve serves them all.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from regpipe.errors import DataError
from regpipe.limits import require_memory
from regpipe.maths import assemble
from regpipe.maths.arrays import Array, diagonal, products_by_group, ratio
from regpipe.maths.frame import Frame
from regpipe.maths.labels import locate
from regpipe.maths.linear import Lookup
from regpipe.maths.statistic import Cells, Statistic

_TOLERANCE = 1e-11
MAX_ITERATIONS = 50_000


@dataclass(frozen=True)
class Singletons:
    """Rows alone in a level, once other such rows are gone. Their own effect fits them exactly, so they are dropped."""

    group: Array
    weight: Array
    totals: Array  # their weighted values, rows × columns
    remaining: list[Array]  # for each effect, the rows left in each level


class Panel:
    """The levels of all effects, end to end, and the links between them."""

    def __init__(self, frame: Frame, statistic: Statistic, origin: Array) -> None:
        self.frame = frame
        keys = [(*frame.layout.by, effect) for effect in frame.layout.absorbed]
        levels = sum(len(statistic.table(key)) for key in keys)
        require_memory(8 * 10 * levels * frame.size, f"Absorbing {levels:,} levels from {frame.size:,} columns")
        self.tables: tuple[Cells, ...]
        self.tables, totals = zip(*(assemble.totals(frame, statistic, key, origin) for key in keys))
        self.totals = np.concatenate(totals)
        ends = np.cumsum([len(cells) for cells in self.tables]).tolist()
        self.spans = [slice(start, end) for start, end in zip([0, *ends], ends)]
        self.weight = np.concatenate([cells.weight for cells in self.tables])
        self.group = np.concatenate(
            [assemble.groups_of(frame, t.keys_of(frame.layout.by), len(t)) for t in self.tables]
        )
        self.links = statistic.links
        self.link_levels = [self._link_levels(cells) for cells in self.tables]
        self.pairs = self._pairs() if self.links else {}

    def _link_levels(self, effect: Cells) -> Array:
        found = [locate(link.keys_of(effect.grouping.factors), effect.keys) for link in self.links]
        return np.concatenate(found, dtype=np.int32) if found else np.arange(len(effect))

    def _pairs(self) -> dict[tuple[int, int], Any]:
        """The blocks of DᵀWD off its diagonal."""
        from scipy.sparse import coo_array

        weight = np.concatenate([link.weight for link in self.links])
        pairs = {}
        for i, j in combinations(range(len(self.tables)), 2):
            shape = (len(self.tables[i]), len(self.tables[j]))
            pairs[i, j] = coo_array((weight, (self.link_levels[i], self.link_levels[j])), shape)
            pairs[j, i] = coo_array((weight, (self.link_levels[j], self.link_levels[i])), shape[::-1])
        return pairs

    def times(self, effects: Array) -> Array:
        """DᵀWD·effects."""
        product = self.weight[:, None] * effects
        for (i, j), block in self.pairs.items():
            product[self.spans[i]] += block @ effects[self.spans[j]]
        return product

    def cross(self, left: Array, right: Array) -> Array:
        return products_by_group(left, right, self.group, self.frame.group_count)

    def project(self, gram: Array) -> tuple[Array, Array]:
        """Each column's effects, levels × columns, and the Gram matrix of what they leave."""
        norms = np.sqrt(diagonal(gram))[self.group, 1:]
        solution, residual = self._solve(ratio(self.totals[:, 1:], norms, 0))
        effects, unexplained = (np.pad(values * norms, ((0, 0), (1, 0))) for values in (solution, residual))
        # In this form the error is of second order in that of the effects.
        within = gram - self.cross(self.totals, effects) - self.cross(effects, unexplained)
        return effects, (within + within.mT) / 2

    def _solve(self, right: Array) -> tuple[Array, Array]:
        largest = max(range(len(self.tables)), key=lambda i: len(self.tables[i]))
        main, weight = self.spans[largest], self.weight[:, None]

        def completed(effects: Array, right: Array | float) -> tuple[Array, Array]:
            """The effects with the largest one solved exactly given the others, and DᵀWD times them."""
            blocks = [
                (j, block) for (i, j), block in self.pairs.items() if i == largest and effects[self.spans[j]].any()
            ]
            effects[main] = (right - sum(block @ effects[self.spans[j]] for j, block in blocks)) / weight[main]
            product = weight * effects
            product[main] = right
            for (i, j), block in self.pairs.items():
                if i != largest:
                    product[self.spans[i]] += block @ effects[self.spans[j]]
            return effects, product

        solution, product = completed(np.zeros_like(right), right[main])
        residual, direction, previous = right - product, np.zeros_like(right), np.zeros(right.shape[1])
        for _ in range(MAX_ITERATIONS):
            error = np.einsum("ij,ij->j", residual, residual / weight)
            unsolved = error > _TOLERANCE**2 * self.frame.group_count
            if not unsolved.any():
                return solution, residual
            direction, product = completed(residual / weight + ratio(error, previous, 0) * direction, 0.0)
            step = unsolved * ratio(error, np.einsum("ij,ij->j", direction, product), 0)
            solution += step * direction
            residual -= step * product
            previous = error * unsolved
        raise DataError(
            f"The effects of {' and '.join(self.frame.layout.absorbed)} did not converge in {MAX_ITERATIONS:,} "
            "iterations, because few rows link their levels. Absorb fewer effects, or coarser ones."
        )

    def lookups(self, values: Array) -> tuple[Lookup, ...]:
        return tuple(Lookup(t.grouping.factors, t.keys, values[span]) for t, span in zip(self.tables, self.spans))

    def singletons(self, totals: Array) -> Singletons:
        """Peel them off one round at a time. A level's last row is what is left of its `totals`, whose first is Σw."""
        totals = totals.copy()
        remaining = [cells.count.copy() for cells in self.tables]
        links, groups, peeled = self.link_levels, [self.group[:0]], [totals[:0]]
        alive = np.ones(len(links[0]), bool)
        while lonely := [effect for effect, counts in enumerate(remaining) if (counts == 1).any()]:
            effect = lonely[0]
            found = np.flatnonzero((remaining[effect] == 1)[links[effect]] & alive)
            level = self.spans[effect].start + links[effect][found]
            groups.append(self.group[level])
            peeled.append(totals[level])
            alive[found] = False
            for counts, span, levels in zip(remaining, self.spans, links):
                np.subtract.at(counts, levels[found], 1)
                np.subtract.at(totals[span], levels[found], peeled[-1])
        rows = np.concatenate(peeled)
        return Singletons(np.concatenate(groups), rows[:, 0], rows, remaining)
