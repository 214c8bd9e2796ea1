"""A formula, resolved against the data's columns."""

from collections.abc import Callable, Iterable

import pyarrow as pa
from msgspec import Struct

from regpipe.data.columns import Column
from regpipe.data.labels import to_labels, to_stored_labels
from regpipe.data.notes import declared_order, require_distinct
from regpipe.data.survey import Survey
from regpipe.errors import DataError, JobError, LimitError, suggestion
from regpipe.formula.expression import Expression, product
from regpipe.formula.syntax import Factor, Formula
from regpipe.formula.terms import Coded, Term, code, expand, too_many_terms
from regpipe.limits import MAX_TERMS
from regpipe.maths.arrays import Array
from regpipe.maths.columns.frame import Frame
from regpipe.maths.columns.labels import Keys, Labels, concatenate, number_cells
from regpipe.maths.columns.layout import Block, Layout
from regpipe.maths.columns.levels import timestamp_names
from regpipe.maths.statistic import Statistic
from regpipe.options import Job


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
        return [
            numeric.text for numeric in self.numerics[self.layout.plain - self.layout.responses : self.layout.plain]
        ]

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
            tables = [statistic.table(self.layout.by), *statistic.dropped]
            stacked = tuple(concatenate(labels) for labels in zip(*(cells.keys for cells in tables)))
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
        terms = ["Intercept"] * self.layout.intercept
        for block, spelling in zip(self.layout.blocks, self.spellings):
            cells = iter(zip(frame.cells(block), block.full) if block.factors else ())
            parts: list[list[str]] = []
            for text, categorical in spelling:
                labels, full = next(cells) if categorical else (None, True)
                names = level_names(labels.levels[labels.codes]) if labels else []
                parts.append([f"{text}[{'' if full else 'T.'}{name}]" for name in names] if labels else [text])
            width = 0 if min(map(len, parts)) == 0 else max(map(len, parts))
            terms += [":".join(part[index % len(part)] for part in parts) for index in range(width)]
        return terms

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


def make_design(job: Job, formula: Formula, survey: Survey) -> Design:
    responses, absorbed = expand(formula.responses), _absorbed(formula)
    by, cluster = tuple(job.by or ()), tuple(job.cluster or ())
    aside = [*_columns_of(responses), *absorbed, *by, *cluster, *filter(None, [job.weights])]
    spelt = {survey.require(name): name for factor in formula.factors() for name in factor.expression.columns()}
    taken = {survey.require(name) for name in aside}
    others = [spelt.get(name, name) for name in survey.all_names() if name not in taken] if formula.has_dot else []
    terms = expand(formula.terms, [Factor(name, Expression("column", name)) for name in others], intercept=True)
    if absorbed:
        terms = [(), *filter(None, terms)]  # the effects span the constant
    columns = survey.columns(dict.fromkeys([*_columns_of(terms), *aside]))
    _require_one_spelling(columns, survey)

    def is_category(factor: Factor) -> bool:
        column = columns[factor.expression.text] if factor.expression.operation == "column" else None
        return factor.categorical or bool(column and (column.kind == "text" or column.categorical))

    coded = [term for term in code(terms, is_category) if term]
    blocks, numerics = _blocks(coded, responses, is_category)
    layout = Layout(() in terms and not absorbed, blocks, len(responses), by, absorbed)
    spellings = tuple(tuple((factor.text, is_category(factor)) for factor, _ in term) for term in coded)
    references = _references([factor for term in terms for factor in term if is_category(factor)])
    design = Design(layout, numerics, spellings, tuple(columns.values()), references, job.weights, cluster)
    _check(design, job, responses, terms, survey)
    return design


def _blocks(
    coded: list[Coded], responses: list[Term], is_category: Callable[[Factor], bool]
) -> tuple[tuple[Block, ...], tuple[Expression, ...]]:
    plain: list[Expression] = []
    multipliers: list[Expression] = []
    first_multiplier = len(responses) + sum(not any(is_category(factor) for factor, _ in term) for term in coded)
    blocks = []
    for term in coded:
        categories = [(factor.expression.text, full) for factor, full in term if is_category(factor)]
        numbers = [factor.expression for factor, _ in term if not is_category(factor)]
        home, start = (multipliers, first_multiplier) if categories else (plain, 0)
        blocks.append(Block(start + len(home) if numbers else None, *zip(*categories)))
        home += [product(numbers)] if numbers else []
    targets = [product([factor.expression for factor in response]) for response in responses]
    return tuple(blocks), (*plain, *targets, *multipliers)


def _columns_of(terms: Iterable[Term]) -> list[str]:
    return [name for term in terms for factor in term for name in factor.expression.columns()]


def _absorbed(formula: Formula) -> tuple[str, ...]:
    terms = expand(formula.absorbed) if formula.absorbed else []
    for term in terms:
        if len(term) > 1 or term[0].expression.operation != "column":
            raise JobError(f"Only columns go after |, and {':'.join(factor.text for factor in term)} is not one.")
    return tuple(dict.fromkeys(_columns_of(terms)))


def _references(categories: list[Factor]) -> dict[str, str]:
    first: dict[str, Factor] = {}
    for factor in categories:
        if (other := first.setdefault(factor.expression.text, factor)) != factor:
            raise JobError(
                f"The formula has both {other.text} and {factor.text}. Write the category one way throughout."
            )
    return {name: factor.reference for name, factor in first.items() if factor.reference is not None}


def _require_one_spelling(columns: Iterable[str], survey: Survey) -> None:
    first: dict[str, str] = {}
    for name in columns:
        if (other := first.setdefault(survey.require(name), name)) != name:
            raise JobError(f"{other!r} and {name!r} are the same column. Spell it one way throughout.")


def _check(design: Design, job: Job, responses: list[Term], terms: list[Term], survey: Survey) -> None:
    layout = design.layout
    if len(layout.blocks) + layout.intercept > MAX_TERMS:
        raise too_many_terms()
    if not responses or not (layout.blocks or layout.intercept or layout.absorbed):
        raise JobError("The formula needs a response and at least one term, as in `y ~ x` or `y ~ 1`.")
    if layout.intercept and (("Intercept", False),) in design.spellings:
        raise JobError("The column 'Intercept' has the constant's own name. Use I(Intercept), or start with `0 +`.")
    for response in responses:
        name = ":".join(factor.text for factor in response)
        if any(factor.categorical for factor in response):
            raise JobError(f"The response {name} is a category. Least squares needs a number.")
        if response in terms:
            raise JobError(f"{name} is on both sides of the formula. Take it off the right.")
    numbers = set(design.number_columns)
    bare = {factor.expression.text for term in terms for factor in term if not factor.categorical}
    for column in design.columns:
        if column.key and (clash := survey.keys[column.key].clash) and column.name in numbers | bare:
            raise DataError(
                f"The folders spell one value of {column.name!r} both {clash[0]!r} and {clash[1]!r}. "
                f"Rename them to use it as a number, or keep them as two labels with C({column.name})."
            )
        if column.kind == "text" and column.name in numbers:
            raise DataError(
                f"The column {column.name!r} is text in {column.seen_in}, where a number is needed. Convert it."
            )
    if layout.absorbed and job.estimator in ("orthonormal", "orthogonal"):
        raise JobError(f"`estimator` {job.estimator} assumes a Σ, which absorbed effects would change. Use ols.")
    if layout.absorbed and job.cross_validates:
        raise JobError("`penalty` cv cannot predict held-out rows' absorbed effects. Give `penalty` as a number.")
    if layout.absorbed and job.truth:
        raise JobError("`truth` does not describe absorbed effects. Leave it or the effects out.")
    if layout.responses > 1 and job.truth:
        raise JobError("`truth` describes one response, and the formula has several. Fit one at a time.")
