"""Run the job's estimator. A model with no estimates is an error, unless it is one group among others."""

from dataclasses import replace

import numpy as np

from regpipe.errors import DataError
from regpipe.plan.plan import Plan
from regpipe.scan.runners import Runner
from regpipe.scan.scan import Scanned
from regpipe.solve.estimate import Estimate
from regpipe.solve.ols import ols
from regpipe.solve.penalised import penalised
from regpipe.solve.shortcuts import shortcut

ESTIMATORS = {
    "ols": ols,
    "orthonormal": shortcut,
    "orthogonal": shortcut,
    "ridge": penalised,
    "lasso": penalised,
    "elastic_net": penalised,
}


def solve(plan: Plan, scanned: Scanned, runner: Runner) -> Estimate:
    estimate = ESTIMATORS[plan.job.estimator](plan, scanned, runner)
    empty = dict.fromkeys(np.flatnonzero(scanned.equations.n == 0).tolist(), "No rows are left to fit.")
    refusals = estimate.refusals | _short_of_digits(plan, scanned) | empty
    if refusals and not plan.job.by:
        raise DataError(refusals[0])
    coefficients, rss = estimate.coefficients.copy(), estimate.rss.copy()
    coefficients[list(refusals)] = rss[list(refusals)] = np.nan
    return replace(estimate, coefficients=coefficients, rss=rss, refusals=refusals)


def _short_of_digits(plan: Plan, scanned: Scanned) -> dict[int, str]:
    """Only least squares depends on the last digits of nearly collinear terms."""
    digits, equations = scanned.digits, scanned.equations
    collinear = (
        "{} is so nearly a combination of the terms before it that float64 cannot give six digits of the estimates. "
        "Leave it out, or subtract what the terms share first, as in I(b - a) or I((x - 2000)**2)."
    )
    fine = (
        "The values of {} are too close together for float64 to tell apart. Subtract an offset, as in "
        "I(t - 1700000000), or use them as labels with C()."
    )
    faults = [(digits.doubtful | digits.too_collinear, collinear)] * (plan.job.estimator == "ols")
    refusals: dict[int, str] = {}
    for mask, message in [*faults, (digits.too_fine, fine)]:
        names = plan.design.names_by_position(equations.frame)[equations.used] if mask.any() else []
        refusals |= {int(g): message.format(repr(names[mask[g].argmax()])) for g in np.flatnonzero(mask.any(axis=1))}
    return refusals
