"""Every kind of regret that applies to a run."""

import numpy as np

from regpipe.assess.findings import Departure, Finding, SecondMoment, not_computed
from regpipe.assess.partitions import partition_findings
from regpipe.assess.previous import previous_finding
from regpipe.maths.arrays import Array, outer, quadratic, ratio
from regpipe.maths.columns.frame import CONSTANT
from regpipe.maths.inference.summary import expected_regret
from regpipe.plan.known import Known
from regpipe.plan.plan import Plan
from regpipe.solve.estimate import Estimate
from regpipe.solve.problem import Problem


def find_regret(
    plan: Plan, problem: Problem, estimate: Estimate, terms: list[str]
) -> tuple[list[Finding], list[Departure]]:
    equations, frame, coefficients = problem.equations, problem.equations.frame, estimate.coefficients
    loss, best = (ratio(rss, equations.n[:, None]) for rss in (estimate.rss, equations.rss))
    sigma = SecondMoment.of(terms, frame, equations.within(), equations.n)

    def per_group(kind: str, regret: Array, why_not: str, **columns: Array) -> Finding:
        regret = np.where(np.isnan(loss), np.nan, regret)
        note = np.where(np.isnan(loss), "The group has no estimates.", np.where(np.isnan(regret), why_not, None))  # type: ignore[call-overload]
        columns |= {
            "n": equations.n[:, None],
            "regret": regret,
            "relative_regret": ratio(regret, equations.variance),
            "note": note,
        }
        return Finding(kind, columns, frame.group_count, per_group=True)

    departures = [Departure("omitted", sigma, coefficients[:, frame.terms])]
    if estimate.covariance:
        why_not = "There are too few rows or clusters to estimate the variance."
        findings = [per_group("expected", expected_regret(equations, estimate.covariance), why_not, loss=loss)]
    else:
        findings = [per_group("expected", loss * np.nan, f"{plan.job.estimator} gives no covariance of its estimates.")]
    if estimate.bound is not None:
        why_not = "The bound does not hold with weights." if plan.job.weights else "A group's largest |y| is not kept."
        findings.append(per_group("bound", estimate.bound, why_not))
    if estimate.estimator_regret is not None:
        findings.append(per_group("estimator", estimate.estimator_regret, "", loss=loss, best_loss=best))
        departures.append(Departure("estimator", sigma, (coefficients - equations.least_squares())[:, frame.terms]))
    if plan.truth:
        regret, departure = _from_truth(plan.truth, terms, coefficients[:, frame.terms])
        findings.append(per_group("true", regret, ""))
        departures.append(departure)
    if not frame.layout.pooled:
        why = f"Partitions are not compared in a model with {'`by`' if frame.groups else 'absorbed effects'}."
        kinds = ["held_out", "break", "previous"] if plan.archive else ["held_out", "break"]
        return findings + [not_computed(kind, why) for kind in kinds], departures
    findings += partition_findings(plan, problem, estimate)
    if plan.archive:
        finding, since_previous = previous_finding(plan, plan.archive, problem)
        findings.append(finding)
        departures += filter(None, [since_previous])
    return findings, departures


def _from_truth(truth: Known, terms: list[str], coefficients: Array) -> tuple[Array, Departure]:
    """A term that the model leaves out counts with a coefficient of zero."""
    assert truth.terms
    assert truth.coefficients is not None
    difference = np.tile(-truth.coefficients[:, None], (len(coefficients), 1, 1))
    difference[:, truth.positions(terms)] += coefficients
    products = truth.second_moment[None]
    mean = products[:, CONSTANT] if truth.terms[CONSTANT] == "Intercept" else None
    sigma = SecondMoment(truth.terms, products if mean is None else products - outer(mean, mean), mean)
    return quadratic(products, difference), Departure("true", sigma, difference)
