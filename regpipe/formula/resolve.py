"""A formula, resolved against the data's columns."""

from collections.abc import Callable, Iterable

from regpipe.catalogue import require_compatible
from regpipe.data.survey import Survey
from regpipe.errors import DataError, JobError
from regpipe.formula.design import Design
from regpipe.formula.expression import Expression, product
from regpipe.formula.syntax import Factor, Formula
from regpipe.formula.terms import Coded, Term, code, expand, too_many_terms
from regpipe.limits import MAX_TERMS
from regpipe.maths.columns.layout import Block, Layout
from regpipe.options import Job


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
    """A block for each term, and the numeric columns: the plain terms, the responses, and the slopes' multipliers."""
    plain: list[Expression] = []
    multipliers: list[Expression] = []
    plain_terms = [term for term in coded if not any(is_category(factor) for factor, _ in term)]
    first_multiplier = len(plain_terms) + len(responses)
    blocks = []
    for term in coded:
        categories = {factor.expression.text: full for factor, full in term if is_category(factor)}
        numbers = [factor.expression for factor, _ in term if not is_category(factor)]
        column = None
        if numbers and categories:
            column = first_multiplier + len(multipliers)
            multipliers.append(product(numbers))
        elif numbers:
            column = len(plain)
            plain.append(product(numbers))
        blocks.append(Block(column, tuple(categories), tuple(categories.values())))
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
    require_compatible(job.estimator, job.features | design.features, job.vcov)
