"""A layout with its levels and groups known: which design column stands where.

Code picks columns by their role, which is a set of positions. For `y ~ x + g`, where g has the levels a, b and c:

    position   0         1  2       3       4
    column     1         x  g[T.b]  g[T.c]  y
               CONSTANT  -----slopes------  responses
               ----------terms------------

The constant keeps its position where it is no term, since centring needs it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from regpipe.maths.arrays import Array
from regpipe.maths.columns.labels import Keys, Labels, locate
from regpipe.maths.columns.layout import Block, Layout

CONSTANT = 0


@dataclass(frozen=True, eq=False)
class Frame:
    layout: Layout
    levels: dict[str, Array]
    references: dict[str, int]  # the code of each factor's reference level; without one, every level has a column
    groups: Keys = ()
    orders: dict[str, Array] = field(default_factory=dict)  # a factor's codes, where it has an order of its own

    def widened(self, extra: int) -> Frame:
        """With more plain columns at the end. Every other column keeps its position."""
        return replace(self, layout=self.layout.widened(extra)) if extra else self

    @property
    def group_count(self) -> int:
        return len(self.groups[0].codes) if self.groups else 1

    @cached_property
    def starts(self) -> list[int]:
        """The position of each block, and last that of the responses."""
        widths = [math.prod(map(len, self.kept_levels(block))) for block in self.layout.blocks]
        return np.cumsum([1, *widths]).tolist()

    @property
    def spans(self) -> list[slice]:
        """The positions of each block."""
        return [slice(*ends) for ends in pairwise(self.starts)]

    @property
    def size(self) -> int:
        return self.starts[-1] + self.layout.responses

    @property
    def terms(self) -> slice:
        return slice(CONSTANT, self.slopes.stop) if self.layout.intercept else self.slopes

    @property
    def slopes(self) -> slice:
        return slice(self.starts[0], self.starts[-1])

    @property
    def term_count(self) -> int:
        return self.terms.stop - self.terms.start

    @property
    def responses(self) -> slice:
        return slice(self.starts[-1], self.size)

    @property
    def used(self) -> slice:
        """The terms and the responses."""
        return slice(self.terms.start, self.size)

    @cached_property
    def categorical(self) -> list[tuple[Block, slice]]:
        blocks = zip(self.layout.blocks, self.spans)
        return [(block, span) for block, span in blocks if block.factors and span.stop > span.start]

    @cached_property
    def plain(self) -> Array:
        """The position of each plain numeric column."""
        terms = [start for block, start in zip(self.layout.blocks, self.starts) if not block.factors]
        return np.array([*terms, *range(self.starts[-1], self.size)])

    @property
    def plain_terms(self) -> Array:
        return self.plain[self.layout.term_columns]

    @cached_property
    def column_at(self) -> Array:
        """The numeric column that each position multiplies, or -1."""
        column = np.full(self.size, -1)
        column[self.plain] = np.arange(len(self.plain))
        for block, span in self.categorical:
            column[span] = -1 if block.column is None else block.column
        return column

    def by_position(self, flags: Array) -> Array:
        """A flag for each numeric column, as one for each position that it multiplies."""
        return np.append(flags, False)[self.column_at]

    def order_of(self, factor: str) -> Array:
        """The codes of a factor's levels, in the order of their columns."""
        return self.orders.get(factor, np.arange(len(self.levels[factor])))

    def kept_levels(self, block: Block) -> list[Array]:
        """For each factor, the codes of the levels that have columns."""
        left_out = [-1 if full else self.references.get(factor, -1) for factor, full in zip(block.factors, block.full)]
        return [order[order != code] for order, code in zip(map(self.order_of, block.factors), left_out)]

    def cells(self, block: Block) -> Keys:
        """The labels of each of a block's columns. The first factor varies fastest."""
        codes = np.meshgrid(*self.kept_levels(block), indexing="ij")
        return tuple(Labels(self.levels[f], code.ravel(order="F")) for f, code in zip(block.factors, codes))

    def positions(self, block: Block, keys: Keys) -> Array:
        """The position of each key's column in a block, or -1 for a reference level or an unknown one."""
        codes = tuple(key.codes_in(self.levels[factor]) for factor, key in zip(block.factors, keys))
        return self._position_tables[block][codes]

    @cached_property
    def _position_tables(self) -> dict[Block, Array]:
        """With one more entry along each axis, for the code -1."""
        tables = {}
        for block, start in zip(self.layout.blocks, self.starts):
            if not block.factors:
                continue
            kept = self.kept_levels(block)
            shape = list(map(len, kept))
            tables[block] = np.full([len(self.levels[factor]) + 1 for factor in block.factors], -1, np.int32)
            tables[block][np.ix_(*kept)] = start + np.arange(math.prod(shape)).reshape(shape, order="F")
        return tables

    def group_of(self, keys: Keys) -> Array:
        """Each key's group, or -1. Without groups, one zero, which broadcasts."""
        return locate(keys, self.groups) if self.groups else np.zeros(1, np.intp)

    def positions_in(self, other: Frame) -> Array:
        """Where each column stands in another frame of the same layout, or -1."""
        position = np.zeros(self.size, np.intp)
        position[self.plain] = other.plain
        for block, span in self.categorical:
            position[span] = other.positions(block, self.cells(block))
        return position

    def reference_labels(self) -> Mapping[str, object]:
        return {factor: self.levels[factor][code] for factor, code in self.references.items()}
