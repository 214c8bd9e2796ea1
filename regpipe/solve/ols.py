"""Least squares, with a second pass only for robust or clustered errors."""

from regpipe.errors import DataError
from regpipe.maths.sandwich import Scores, iid
from regpipe.plan.plan import Plan
from regpipe.scan.passes import second_pass
from regpipe.scan.runners import Runner
from regpipe.scan.scan import Scanned
from regpipe.solve.estimate import Estimate


def ols(plan: Plan, scanned: Scanned, runner: Runner) -> Estimate:
    system = scanned.system
    covariance = iid(system)
    if plan.job.error_kind != "iid":
        scores = Scores.of(system, plan.design.cluster)
        covariance = scores.covariance(system, second_pass(plan, runner, system.coordinates.basis, scores))
        if covariance.clusters is not None and not plan.job.by and covariance.clusters[0] < 2:
            raise DataError(f"`cluster` {' and '.join(plan.design.cluster)} has only one value. It needs at least two.")
    return Estimate(system.least_squares(), system.rss, system.aliased, covariance)
