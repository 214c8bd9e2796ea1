"""`ridge`, `lasso` and `elastic_net`, with the penalty given or cross-validated."""

import numpy as np

from regpipe.maths.arrays import ratio
from regpipe.maths.estimators.penalised import FOLDS, Penalised, cross_validate
from regpipe.maths.statistic import merge
from regpipe.plan.plan import Plan
from regpipe.scan.runners import Runner
from regpipe.scan.scan import Scanned
from regpipe.solve.estimate import Estimate


def penalised(plan: Plan, scanned: Scanned, runner: Runner) -> Estimate:
    job, equations = plan.job, scanned.equations
    problem = Penalised(equations.frame, equations.within(), job.lasso_share, equations.moments.variance)
    path, refusals = None, {}
    if job.cross_validates:
        parts = [part.sums[0] for part in scanned.harvest.parts if part.sums[0].n]
        by_rows = len(scanned.row_folds) > 1
        folds = scanned.row_folds if by_rows else [merge(parts[fold::FOLDS]) for fold in range(FOLDS)]
        coordinates = equations.coordinates.unrefined
        grams = np.stack([coordinates.gram(fold) for fold in folds])
        path = cross_validate(coordinates, problem, grams)
        for group in np.flatnonzero((grams[:, :, 0, 0] > 0).sum(axis=0) < 2):
            refusals[int(group)] = "All rows lie in one fold, too few to cross-validate. Give `penalty` as a number."
    penalty = path.best_penalty if path else np.full(equations.rss.shape, job.penalty)
    coefficients = problem.solve(penalty)
    for group in np.flatnonzero(np.isnan(coefficients).any(axis=(1, 2))):
        refusals[int(group)] = (
            "The penalised fit did not converge, because some terms are almost collinear. "
            f"Raise `penalty`, or use estimator {"'elastic_net' or 'ridge'" if job.lasso_share else "'ols'"}."
        )
    excess = equations.excess_rss(coefficients)
    return Estimate(
        coefficients,
        equations.rss + excess,
        refit=lambda moments: Penalised(equations.frame, moments, job.lasso_share).solve(penalty),
        estimator_regret=ratio(np.maximum(excess, 0), equations.n[:, None]),
        penalty=penalty,
        path=path,
        refusals=refusals,
    )
