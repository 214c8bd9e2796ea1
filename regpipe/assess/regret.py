"""Every kind of regret that applies to a run."""

from collections.abc import Callable
from functools import cache

import numpy as np

from regpipe.assess.findings import Finding, Split, Splitter, not_computed, splitter_of
from regpipe.assess.partitions import partition_findings
from regpipe.assess.previous import previous_finding
from regpipe.maths.arrays import Array, outer, quadratic, ratio
from regpipe.maths.inference.summary import expected_regret
from regpipe.plan.known import Known
from regpipe.plan.plan import Plan
from regpipe.scan.scan import Scanned
from regpipe.solve.estimate import Estimate

type Splits = list[Callable[[], Split]]
"""The directions, which take an eigendecomposition, and so wait until they are read or published."""


def find_regret(plan: Plan, scanned: Scanned, estimate: Estimate, terms: list[str]) -> tuple[list[Finding], Splits]:
    equations, frame, coefficients = scanned.equations, scanned.equations.frame, estimate.coefficients
    loss, best = (ratio(rss, equations.n[:, None]) for rss in (estimate.rss, equations.rss))
    variance = ratio(equations.rss, (equations.n - equations.rank)[:, None])
    splitter = cache(lambda: splitter_of(terms, frame, equations.within(), equations.n))

    def per_group(kind: str, regret: Array, why_not: str, **columns: Array) -> Finding:
        regret = np.where(np.isnan(loss), np.nan, regret)
        note = np.where(np.isnan(loss), "The group has no estimates.", np.where(np.isnan(regret), why_not, None))  # type: ignore[call-overload]
        columns |= {
            "n": equations.n[:, None],
            "regret": regret,
            "relative_regret": ratio(regret, variance),
            "note": note,
        }
        return Finding(kind, columns, frame.group_count, per_group=True)

    splits: Splits = [lambda: splitter().split("omitted", coefficients[:, frame.terms])]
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
        splits.append(lambda: splitter().split("estimator", (coefficients - equations.least_squares())[:, frame.terms]))
    if plan.truth:
        regret, split = _true(plan.truth, terms, coefficients[:, frame.terms])
        findings.append(per_group("true", regret, ""))
        splits.append(split)
    if not frame.layout.pooled:
        why = f"Partitions are not compared in a model with {'`by`' if frame.groups else 'absorbed effects'}."
        return findings + [
            not_computed(kind, why) for kind in ["held_out", "break"] + ["previous"] * bool(plan.archive)
        ], splits
    findings += partition_findings(plan, scanned, estimate)
    if plan.archive:
        finding, previous_split = previous_finding(plan, plan.archive, scanned)
        findings.append(finding)
        splits += filter(None, [previous_split])
    return findings, splits


def _true(truth: Known, terms: list[str], coefficients: Array) -> tuple[Array, Callable[[], Split]]:
    """A term that the model leaves out counts with a coefficient of zero."""
    assert truth.terms
    assert truth.coefficients is not None
    difference = np.tile(-truth.coefficients[:, None], (len(coefficients), 1, 1))
    difference[:, truth.positions(terms)] += coefficients
    names, sigma = truth.terms, truth.second_moment[None]

    def split() -> Split:
        mean = sigma[:, 0] if names[0] == "Intercept" else None
        return Splitter(names, sigma if mean is None else sigma - outer(mean, mean), mean).split("true", difference)

    return quadratic(sigma, difference), split
