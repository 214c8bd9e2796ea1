"""The levels of all effects, end to end, and the links between them: the combinations of levels that rows have."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from regpipe.maths.arrays import Array, products_by_group
from regpipe.maths.columns.frame import Frame
from regpipe.maths.columns.labels import locate
from regpipe.maths.columns.linear import Lookup
from regpipe.maths.equations import assemble
from regpipe.maths.statistic import GroupedSums, Statistic


@dataclass(frozen=True, eq=False)
class Panel:
    frame: Frame
    tables: tuple[GroupedSums, ...]  # one for each effect
    group: Array  # of each level
    count: Array
    weight: Array
    links: list[Array]  # for each effect, each link's level within that effect
    link_weight: Array

    @classmethod
    def of(cls, frame: Frame, statistic: Statistic) -> Panel:
        by = frame.layout.by
        tables = tuple(statistic.table((*by, effect)) for effect in frame.layout.absorbed)
        linked = statistic.links or tables  # with one effect, each level is a link
        return cls(
            frame,
            tables,
            np.concatenate([assemble.groups_of(frame, table.keys_of(by), len(table)) for table in tables]),
            np.concatenate([table.count for table in tables]),
            np.concatenate([table.weight for table in tables]),
            [
                np.concatenate([locate(own.keys_of(table.grouping.factors), table.keys) for own in linked], dtype="i4")
                for table in tables
            ],
            np.concatenate([own.weight for own in linked]),
        )

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum([len(table) for table in self.tables]).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends)]

    @cached_property
    def pairs(self) -> dict[tuple[int, int], Any]:
        """The blocks of DᵀWD off its diagonal."""
        pairs = {}
        for i, j in combinations(range(len(self.tables)), 2):
            from scipy.sparse import coo_array

            shape = (len(self.tables[i]), len(self.tables[j]))
            pairs[i, j] = coo_array((self.link_weight, (self.links[i], self.links[j])), shape)
            pairs[j, i] = coo_array((self.link_weight, (self.links[j], self.links[i])), shape[::-1])
        return pairs

    def times(self, effects: Array) -> Array:
        """DᵀWD·effects."""
        product = self.weight[:, None] * effects
        for (i, j), block in self.pairs.items():
            product[self.spans[i]] += block @ effects[self.spans[j]]
        return product

    def cross(self, left: Array, right: Array) -> Array:
        return products_by_group(left, right, self.group, self.frame.group_count)

    def by_group(self, values: Array, span: slice = slice(None)) -> Array:
        """The sum in each group of a value for each level."""
        return np.bincount(self.group[span], values[span], self.frame.group_count)

    def lookups(self, values: Array) -> tuple[Lookup, ...]:
        return tuple(Lookup(t.grouping.factors, t.keys, values[span]) for t, span in zip(self.tables, self.spans))

    def without_singletons(self) -> tuple[Panel, Array]:
        """The panel without rows that are alone in a level, once other such rows are gone; and those rows' links.

        Their own effect fits them exactly, so they say nothing of the slopes. A level that they leave empty stays.
        """
        if not len(lonely := np.flatnonzero(self.count == 1)):
            return self, lonely
        count, alive = self.count.copy(), np.ones(len(self.link_weight), bool)
        number_sums = np.zeros(len(count), np.int64)  # of each level's links, which names the last that is left
        for span, levels in zip(self.spans, self.links):
            np.add.at(number_sums[span], levels, np.arange(len(alive)))
        while len(lonely):
            found = np.unique(number_sums[lonely])
            alive[found] = False
            touched = np.concatenate([span.start + levels[found] for span, levels in zip(self.spans, self.links)])
            np.subtract.at(count, touched, 1)
            np.subtract.at(number_sums, touched, np.tile(found, len(self.links)))
            lonely = touched[count[touched] == 1]
        links, link_weight = [levels[alive] for levels in self.links], self.link_weight[alive]
        weight = np.concatenate([np.bincount(own, link_weight, len(table)) for own, table in zip(links, self.tables)])
        return replace(self, count=count, weight=weight, links=links, link_weight=link_weight), np.flatnonzero(~alive)
