"""`orthonormal` and `orthogonal`, refused where the data is not as they assume."""

import numpy as np

from regpipe.maths.arrays import Array, ratio
from regpipe.maths.equations.coordinates import Moments
from regpipe.maths.estimators.shortcuts import assumed_diagonal, assumed_identity, largest_gap, solve_assumed
from regpipe.plan.plan import Plan
from regpipe.solve.estimate import Estimate
from regpipe.solve.problem import Problem

_TOLERATED_BOUNDS = 10
_PEAK_IN_RMS = 3


def shortcut(plan: Plan, problem: Problem) -> Estimate:
    equations, name = problem.equations, plan.job.estimator
    frame, terms = equations.frame, plan.design.term_names(equations.frame)
    known = plan.second_moment.matrix_for(terms)[None] if plan.second_moment else None

    def assumed(moments: Moments) -> Array:
        guess = assumed_identity if name == "orthonormal" else assumed_diagonal
        return guess(frame, moments) if known is None else known

    def refit(moments: Moments) -> Array:
        return solve_assumed(frame, moments, assumed(moments))

    coefficients = refit(equations.moments)
    excess = equations.excess_rss(coefficients)
    bound = ratio(_squared_peaks(plan, problem) * frame.term_count, equations.n[:, None])
    regret = ratio(excess, equations.moments.weight[:, None])

    refusals, sigma = {}, assumed(equations.moments)
    rows, columns, broken = largest_gap(frame, equations.moments, sigma, equations.n)
    for group in np.flatnonzero((equations.n > frame.term_count) & (regret > _TOLERATED_BOUNDS * bound).any(axis=1)):
        refusals[int(group)] = (
            f"The terms are too correlated for `estimator` {name}: it costs {(regret / bound)[group].max():,.0f} times "
            "its bound on the regret. Use ols."
        )
    observed = equations.moments.second()[:, frame.terms, frame.terms]
    for group in np.flatnonzero(broken):
        i, j = rows[group], columns[group]
        entry = f"{terms[i]}²" if i == j else f"{terms[i]} × {terms[j]}"
        refusals[int(group)] = (
            f"`estimator` {name} assumes that the mean of {entry} is {sigma[group % len(sigma), i, j]:.3g}, but it is "
            f"{observed[group, i, j]:.3g}. Use ols."
        )
    return Estimate(
        coefficients=coefficients,
        rss=equations.rss + excess,
        aliased=False,
        refit=refit,
        estimator_regret=ratio(np.maximum(excess, 0), equations.n[:, None]),
        bound=np.full_like(bound, np.nan) if plan.job.weights or plan.job.by else bound,
        refusals=refusals,
    )


def _squared_peaks(plan: Plan, problem: Problem) -> Array:
    """B² for each response. The scan keeps no group's largest |y|, so a group's is guessed from its mean y²."""
    if plan.job.by:
        moments = problem.equations.moments
        return _PEAK_IN_RMS**2 * (moments.variance + moments.mean**2)[:, problem.equations.frame.responses]
    return np.array([np.abs(problem.statistic.tally.ranges[name]).max() for name in plan.design.responses]) ** 2
