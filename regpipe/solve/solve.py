"""From the sums to the estimates. It reads nothing itself: when it needs the rows, it asks for a pass."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regpipe.catalogue import ESTIMATORS
from regpipe.errors import DataError
from regpipe.maths.reduction.reducer import Passes, Reducer, result_of
from regpipe.maths.reduction.slices import Slices
from regpipe.plan.plan import Plan
from regpipe.solve.estimate import Estimate
from regpipe.solve.problem import Problem, sum_problem


@dataclass(frozen=True)
class Solution:
    problem: Problem
    estimate: Estimate


def solve(solver: Passes[Solution], slices: Slices[Any]) -> Reducer[Any] | Solution:
    """Go on with what a pass gave, up to the solution or the next pass."""
    try:
        return solver.send(slices)
    except StopIteration as finished:
        return finished.value


def solver_of(plan: Plan) -> Passes[Solution]:
    """A model with no estimates is an error, unless it is one group among others."""
    problem = yield from sum_problem(plan)
    estimate: Estimate = yield from result_of(ESTIMATORS[plan.job.estimator].load()(plan, problem))
    empty = dict.fromkeys(np.flatnonzero(problem.equations.n == 0).tolist(), "No rows are left to fit.")
    refusals = estimate.refusals | _short_of_digits(plan, problem) | empty
    if refusals and not plan.job.by:
        raise DataError(refusals[0])
    coefficients, rss = estimate.coefficients.copy(), estimate.rss.copy()
    coefficients[list(refusals)] = rss[list(refusals)] = np.nan
    return Solution(problem, replace(estimate, coefficients=coefficients, rss=rss, refusals=refusals))


def _short_of_digits(plan: Plan, problem: Problem) -> dict[int, str]:
    digits, equations = problem.digits, problem.equations
    collinear = (
        "{} is so nearly a combination of the terms before it that float64 cannot give six digits of the estimates. "
        "Leave it out, or subtract what the terms share first, as in I(b - a) or I((x - 2000)**2)."
    )
    fine = (
        "The values of {} are too close together for float64 to tell apart. Subtract an offset, as in "
        "I(t - 1700000000), or use them as labels with C()."
    )
    faults = [(digits.doubtful | digits.too_collinear, collinear)] if ESTIMATORS[plan.job.estimator].inverts else []
    refusals: dict[int, str] = {}
    for mask, message in [*faults, (digits.too_fine, fine)]:
        names = plan.design.names_by_position(equations.frame)[equations.frame.used] if mask.any() else []
        refusals |= {int(g): message.format(repr(names[mask[g].argmax()])) for g in np.flatnonzero(mask.any(axis=1))}
    return refusals
