"""The least-squares problem, summed until it is accurate. Most data takes one pass."""

from dataclasses import dataclass

import numpy as np

from regpipe.errors import DataError
from regpipe.formula.design import Design
from regpipe.maths.arrays import ROUNDOFF, SMALLEST
from regpipe.maths.columns.frame import Frame
from regpipe.maths.equations import assemble
from regpipe.maths.equations.coordinates import wide_frame
from regpipe.maths.equations.digits import Digits
from regpipe.maths.equations.normal import NormalEquations, normal_equations
from regpipe.maths.equations.precision import Precision
from regpipe.maths.equations.preconditioner import Preconditioner
from regpipe.maths.reduction.reducer import Passes
from regpipe.maths.reduction.slices import FOLDS, Slices
from regpipe.maths.statistic import Statistic
from regpipe.plan.plan import Plan
from regpipe.solve.products import Products

MAX_REFINEMENTS = 6


@dataclass(frozen=True)
class Problem:
    """What every estimator starts from."""

    reducer: Products
    slices: Slices[Statistic]  # what it gave
    digits: Digits

    @property
    def statistic(self) -> Statistic:
        return self.slices.total

    @property
    def equations(self) -> NormalEquations:
        return self.digits.equations


def sum_problem(plan: Plan) -> Passes[Problem]:
    """An earlier run's preconditioner is tried first. If it no longer serves, the way on is that of a fresh fit."""
    problem = yield from _attempt(plan, plan.preconditioner)
    for _ in range(MAX_REFINEMENTS):
        if not problem.digits.doubtful.any():
            break
        problem = yield from _attempt(plan, problem.digits.better_preconditioner())
    if not problem.equations.n.any():
        rows = problem.statistic.n
        raise DataError(f"There are no rows to fit: all {rows:,} are singletons, alone in an absorbed level.")
    return problem


def _attempt(plan: Plan, preconditioner: Preconditioner | None) -> Passes[Problem]:
    by_rows = plan.job.cross_validates and len(plan.partitions) < FOLDS  # too few partitions to serve as folds
    design, reducer = plan.design, Products(plan.design, preconditioner, FOLDS if by_rows else 1)
    slices = yield reducer
    statistic = slices.total
    _require_rows(plan, statistic)
    design.require_within_limit(statistic)
    frame = design.frame(statistic)
    _require_squares(design, wide_frame(frame, preconditioner), statistic)
    if preconditioner and preconditioner is plan.preconditioner:
        return Problem(reducer, slices, _inherit(design, frame, statistic, preconditioner))
    return Problem(reducer, slices, _factorise(design, frame, statistic, preconditioner))


def _inherit(design: Design, frame: Frame, statistic: Statistic, earlier: Preconditioner) -> Digits:
    if earlier.suits(frame, assemble.profile(wide_frame(frame, earlier), statistic).typical_size):
        digits = _factorise(design, frame, statistic, earlier)
        if not digits.doubtful.any():
            return digits
    return _factorise(design, frame, statistic, earlier.unused())


def _factorise(design: Design, frame: Frame, statistic: Statistic, preconditioner: Preconditioner | None) -> Digits:
    tally = statistic.tally
    computed = np.array([numeric.operation != "column" for numeric in design.numerics])
    converted = np.array([numeric.text in tally.converted for numeric in design.numerics])
    roundoff = np.array([tally.roundoff.get(numeric.text, ROUNDOFF) for numeric in design.numerics])
    precision = Precision(roundoff, converted & ~computed, computed, tally.least_weight)
    return Digits(normal_equations(frame, statistic, preconditioner, precision, design.references))


def _require_squares(design: Design, wide: Frame, statistic: Statistic) -> None:
    by, plain = design.layout.by, design.layout.plain
    tiny = np.flatnonzero(statistic.table(by).underflows()[:, :plain].any(axis=0)).tolist()
    for block, _ in wide.categorical:
        if block.column is not None:
            table = statistic.table(by + block.factors)
            has_column = wide.positions(block, table.keys_of(block.factors)) >= 0
            if table.underflows()[has_column, table.grouping.columns.index(block.column)].any():
                tiny.append(block.column - (wide.layout.plain - plain))  # as numbered without the residuals
    if tiny:
        raise DataError(f"{design.numerics[tiny[0]].text} is under {SMALLEST:g}, too small to square. Rescale it.")


def _require_rows(plan: Plan, statistic: Statistic) -> None:
    if statistic.n:
        return
    tally = statistic.tally
    columns = ", ".join(f"{name} {count:,}" for name, count in tally.dropped_by_column.items())
    fates = [
        (tally.filtered, f"were left out by {'`where`' if not plan.job.window else '`where` or `window`'}"),
        (tally.dropped, f"had a missing value ({columns})"),
        (tally.weightless, "had a weight of zero"),
    ]
    raise DataError(f"There are no rows to fit: {'; '.join(f'{count:,} {fate}' for count, fate in fates if count)}.")
