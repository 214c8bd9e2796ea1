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
    refusals = estimate.refusals | dict.fromkeys(
        np.flatnonzero(scanned.system.n == 0).tolist(), "No rows are left to fit."
    )
    if refusals and not plan.job.by:
        raise DataError(refusals[0])
    coefficients, rss = estimate.coefficients.copy(), estimate.rss.copy()
    coefficients[list(refusals)] = rss[list(refusals)] = np.nan
    return replace(estimate, coefficients=coefficients, rss=rss, refusals=refusals)
