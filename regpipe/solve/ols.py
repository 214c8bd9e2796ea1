"""Least squares, with further passes only for robust or clustered errors."""

import numpy as np

from regpipe.catalogue import COVARIANCES
from regpipe.errors import DataError
from regpipe.maths.inference.summary import coefficient_tests, goodness
from regpipe.maths.reduction.reducer import Passes, result_of
from regpipe.plan.plan import Plan
from regpipe.solve.estimate import Estimate
from regpipe.solve.problem import Problem

_TOO_QUIET = (
    "The rows that decide {!r} are so much less noisy than others that float64 cannot give its robust error. "
    "Fit them apart, with `by` or `where`."
)


def ols(plan: Plan, problem: Problem) -> Passes[Estimate]:
    equations, kind = problem.equations, COVARIANCES[plan.job.error_kind].load()
    covariance, variances = yield from result_of(kind.errors(equations, plan.design.cluster))
    if covariance.clusters is not None and not plan.job.by and covariance.clusters[0] < 2:
        raise DataError(f"`cluster` {' and '.join(plan.design.cluster)} has only one value. It needs at least two.")
    refusals = {}
    if covariance.meat is not None and (quiet := problem.digits.too_quiet(variances)).any():
        terms = plan.design.term_names(equations.frame)
        refusals = {int(g): _TOO_QUIET.format(terms[quiet[g].argmax()]) for g in np.flatnonzero(quiet.any(axis=1))}
    coefficients = equations.least_squares()
    return Estimate(
        coefficients=coefficients,
        rss=equations.rss,
        aliased=equations.aliased,
        refit=None,
        covariance=covariance,
        tests=coefficient_tests(equations, coefficients[:, equations.frame.terms], variances, covariance.freedom),
        goodness=goodness(equations, covariance),
        refusals=refusals,
    )
