"""A model's columns: how each is computed from the data's, and what each term is called."""

import pyarrow as pa
from msgspec import Struct

from regpipe.data.columns import Column
from regpipe.data.labels import to_labels, to_stored_labels
from regpipe.data.notes import declared_order, require_distinct
from regpipe.errors import DataError, LimitError, suggestion
from regpipe.formula.expression import Expression
from regpipe.limits import MAX_TERMS
from regpipe.maths.arrays import Array
from regpipe.maths.columns.frame import Frame
from regpipe.maths.columns.labels import Keys, Labels, concatenate, number_cells
from regpipe.maths.columns.layout import Layout
from regpipe.maths.columns.levels import timestamp_names
from regpipe.maths.statistic import Statistic


class Design(Struct, frozen=True):
    layout: Layout
    numerics: tuple[Expression, ...]  # how to compute each of the layout's numeric columns
    spellings: tuple[tuple[tuple[str, bool], ...], ...]  # each block's factors as typed, and which are categories
    columns: tuple[Column, ...]
    references: dict[str, str]
    weights: str | None
    cluster: tuple[str, ...]

    @property
    def responses(self) -> list[str]:
        return [numeric.text for numeric in self.numerics[self.layout.response_columns]]

    @property
    def label_columns(self) -> list[str]:
        return list(dict.fromkeys(self.layout.factors + self.layout.by + self.layout.absorbed + self.cluster))

    @property
    def number_columns(self) -> list[str]:
        names = [name for numeric in self.numerics for name in numeric.columns()]
        return list(dict.fromkeys([*names, self.weights] if self.weights else names))

    @property
    def inferred_columns(self) -> frozenset[str]:
        """Those that stand bare in a term, and so are numbers or categories as their writer says."""
        spelt = {text for spelling in self.spellings for text, _ in spelling}
        return frozenset(column.name for column in self.columns if column.name in spelt and column.kind != "text")

    @property
    def features(self) -> set[str]:
        """For `require_compatible`."""
        features = {"absorbed effects": self.layout.absorbed, "several responses": self.layout.responses > 1}
        return {name for name, holds in features.items() if holds}

    def labels_of(self, array: pa.Array) -> Labels:
        as_stored = all(column.encoding is None for column in self.columns)
        return to_stored_labels(array) if as_stored else to_labels(array)

    def frame(self, statistic: Statistic) -> Frame:
        levels, notes = self._levels(statistic), statistic.tally.notes
        require_distinct(notes)
        orders = {f: order for f, own in levels.items() if (order := declared_order(notes, f, own)) is not None}
        references = {factor: self._reference(factor, own, orders.get(factor)) for factor, own in levels.items()}
        groups: Keys = ()
        if self.layout.by:
            tables = [statistic.table(self.layout.by), *statistic.tally.dropped_by_group]
            stacked = tuple(concatenate(labels) for labels in zip(*(table.keys for table in tables)))
            groups = number_cells(stacked, len(stacked[0].codes), spare=0)[1]
        return Frame(self.layout, levels, references, groups, orders)

    def require_within_limit(self, statistic: Statistic) -> None:
        if not statistic.tables or not self.layout.factors:
            return
        sizes = {factor: len(own) for factor, own in self._levels(statistic).items()}
        if (terms := sum(block.width(sizes) for block in self.layout.blocks) + self.layout.intercept) > MAX_TERMS:
            largest = max(sizes, key=sizes.__getitem__)
            raise LimitError(
                f"{largest!r} has at least {sizes[largest]:,} levels, which makes {terms:,} terms; the limit is "
                f"{MAX_TERMS:,}. Absorb it instead, as in `y ~ x | {largest}`."
            )

    def term_names(self, frame: Frame) -> list[str]:
        """`x`, `g[T.b]`, and `x:g[a]` where no level is left out."""
        terms = ["Intercept"] * self.layout.intercept
        for block, spelling, span in zip(self.layout.blocks, self.spellings, frame.spans):
            categories, parts = zip(frame.cells(block), block.full), []
            for text, categorical in spelling:
                if categorical:
                    labels, full = next(categories)
                    names = level_names(labels.levels[labels.codes])
                    parts.append([f"{text}[{'' if full else 'T.'}{name}]" for name in names])
                else:
                    parts.append([text] * (span.stop - span.start))
            terms += map(":".join, zip(*parts))
        return terms

    def variables(self, frame: Frame) -> list[str]:
        """For each term, the part of the formula that it comes from, such as `x:g`."""
        variables = ["Intercept"] * self.layout.intercept
        for spelling, span in zip(self.spellings, frame.spans):
            variables += [":".join(text for text, _ in spelling)] * (span.stop - span.start)
        return variables

    def names_by_position(self, frame: Frame) -> list[str]:
        """The constant, even where it is not a term; the terms; and the responses."""
        return ["Intercept"] * frame.terms.start + self.term_names(frame) + self.responses

    def _levels(self, statistic: Statistic) -> dict[str, Array]:
        levels = {}
        for block in self.layout.categorical:
            keys = statistic.table(self.layout.by + block.factors).keys_of(block.factors)
            levels.update({factor: key.levels for factor, key in zip(block.factors, keys)})
        return levels

    def _reference(self, factor: str, levels: Array, order: Array | None) -> int:
        if (wanted := self.references.get(factor)) is None:
            return 0 if order is None else int(order[0])
        names = level_names(levels)
        spellings = [wanted]
        if not isinstance(levels[0], str):
            spellings += [wanted.title(), f"{wanted}.0", wanted.removesuffix(".0"), wanted.lstrip("0")]
        for spelling in spellings:
            if spelling in names:
                return names.index(spelling)
        raise DataError(f"No row used has the reference level {wanted!r} of {factor!r}. {suggestion(wanted, names)}")


def level_names(levels: Array) -> list[str]:
    if levels.dtype.kind == "M" and levels.dtype != "M8[D]":
        return timestamp_names(levels)
    return list(map(str, levels.tolist() if levels.dtype.kind in "Oib" else levels))
