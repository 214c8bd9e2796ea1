"""`ridge`, `lasso` and `elastic_net`, with the penalty given or cross-validated."""

from dataclasses import replace
from operator import attrgetter

import numpy as np

from regpipe.maths.arrays import ratio
from regpipe.maths.columns.frame import CONSTANT
from regpipe.maths.estimators.penalised import Penalised, cross_validate
from regpipe.maths.reduction.reducer import Passes
from regpipe.maths.reduction.slices import FOLDS
from regpipe.maths.statistic import Statistic
from regpipe.plan.plan import Plan
from regpipe.solve.estimate import Estimate
from regpipe.solve.problem import Problem


def penalised(plan: Plan, problem: Problem) -> Passes[Estimate]:
    job, equations = plan.job, problem.equations
    scaled = Penalised(equations.frame, equations.within(), job.lasso_share, equations.moments.variance)
    path, refusals = None, {}
    if job.cross_validates:
        coordinates, folds = equations.coordinates.unrefined, (yield from _folds(problem))
        grams = np.stack([coordinates.gram(fold) for fold in folds])
        path = cross_validate(coordinates, scaled, grams)
        for group in np.flatnonzero((grams[:, :, CONSTANT, CONSTANT] > 0).sum(axis=0) < 2):
            refusals[int(group)] = "All rows lie in one fold, too few to cross-validate. Give `penalty` as a number."
    penalty = path.best_penalty if path else np.full(equations.rss.shape, job.penalty)
    coefficients = scaled.solve(penalty)
    for group in np.flatnonzero(np.isnan(coefficients).any(axis=(1, 2))):
        refusals[int(group)] = (
            "The penalised fit did not converge, because some terms are almost collinear. "
            f"Raise `penalty`, or use estimator {"'elastic_net' or 'ridge'" if job.lasso_share else "'ols'"}."
        )
    excess = equations.excess_rss(coefficients)
    return Estimate(
        coefficients=coefficients,
        rss=equations.rss + excess,
        aliased=False,
        refit=lambda moments: Penalised(equations.frame, moments, job.lasso_share).solve(penalty),
        estimator_regret=ratio(np.maximum(excess, 0), equations.n[:, None]),
        penalty=penalty,
        path=path,
        refusals=refusals,
    )


def _folds(problem: Problem) -> Passes[list[Statistic]]:
    """Every fifth partition; or else folds of rows, in a further pass if `where` or nulls have left too few."""
    slices = problem.slices
    filled = sorted({label.partition for label, statistic in slices.states.items() if statistic.n})
    if len(filled) >= FOLDS:
        fold_of = {partition: index % FOLDS for index, partition in enumerate(filled)}
        return list(slices.pooled(lambda label: fold_of.get(label.partition)).values())
    if problem.reducer.folds == 1:
        slices = yield replace(problem.reducer, folds=FOLDS)
    return list(slices.pooled(attrgetter("fold")).values())
