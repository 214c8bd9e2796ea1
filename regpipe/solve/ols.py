"""Least squares, with further passes only for robust or clustered errors."""

import numpy as np

from regpipe.errors import DataError
from regpipe.maths.arrays import Array
from regpipe.maths.inference.sandwich import Meat, Scores, iid
from regpipe.plan.plan import Plan
from regpipe.scan.passes import second_pass
from regpipe.scan.runners import Runner
from regpipe.scan.scan import Scanned
from regpipe.solve.estimate import Estimate

# A robust variance that keeps less than this share of what went into it is summed again on its own. That happens to a
# coefficient of some quiet rows when other rows are far noisier.
_NEEDED_SHARE = 1e-9
_TOO_QUIET = (
    "The rows that decide {!r} are so much less noisy than others that float64 cannot give its robust error. "
    "Fit them apart, with `by` or `where`."
)


def ols(plan: Plan, scanned: Scanned, runner: Runner) -> Estimate:
    equations = scanned.equations

    def meat_of(combinations: Array | None = None) -> Meat:
        scores = Scores.of(equations, plan.design.cluster, combinations)
        return scores.meat(equations, second_pass(plan, runner, equations.coordinates.preconditioner, scores))

    meat = None if plan.job.error_kind == "iid" else meat_of()
    covariance = meat.covariance(equations) if meat else iid(equations)
    if covariance.clusters is not None and not plan.job.by and covariance.clusters[0] < 2:
        raise DataError(f"`cluster` {' and '.join(plan.design.cluster)} has only one value. It needs at least two.")
    variances, passes = covariance.of_coefficients(equations.root), int(meat is not None)
    refusals = {}
    if meat and (lost := (np.abs(variances) < _NEEDED_SHARE * meat.magnitudes(equations)).any(axis=(0, 2))).any():
        influence = (equations.root[:, lost] @ equations.orthonormal).mT
        variances[:, lost], passes = meat_of(influence).variances(equations), 2
    if meat and (quiet := scanned.digits.too_quiet(variances)).any():
        terms = plan.design.term_names(equations.frame)
        refusals = {int(g): _TOO_QUIET.format(terms[quiet[g].argmax()]) for g in np.flatnonzero(quiet.any(axis=1))}
    return Estimate(
        equations.least_squares(), equations.rss, equations.aliased, covariance, variances, passes, refusals=refusals
    )
