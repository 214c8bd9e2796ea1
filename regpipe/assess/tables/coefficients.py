"""A row for each term."""

import numpy as np
import pyarrow as pa

from regpipe.assess.assessment import Assessment
from regpipe.assess.tabulator import Indexed
from regpipe.formula.design import Design, level_names
from regpipe.maths.equations.normal import NormalEquations, named_references


def build(assessment: Assessment) -> pa.Table:
    equations, estimate, terms = assessment.problem.equations, assessment.estimate, assessment.terms
    aliased = (estimate.aliased & np.broadcast_to(equations.n[:, None] > 0, equations.aliased.shape))[:, :, None]
    values = np.where(aliased, np.nan, estimate.coefficients[:, equations.frame.terms])
    columns = {
        "term": Indexed(terms, np.arange(len(terms))[:, None]),
        "reference": _references(assessment.plan.design, equations),
        "estimate": values,
        "aliased": aliased,
    }
    tests = {name: np.where(np.isnan(values), np.nan, own) for name, own in estimate.tests.items()}
    return assessment.tabulator.table("coefficients", values.shape[:2], columns | tests)


def _references(design: Design, equations: NormalEquations) -> Indexed:
    """For each group and term, the reference levels of the term's categories, joined by colons."""
    frame, named = equations.frame, named_references(equations.frame, design.references)
    names: list[str] = []
    index = np.full((frame.group_count, frame.size, 1), -1)
    for block, span in frame.categorical:
        # A term that keeps every level is against the one that `ref` names, wherever that one is aliased.
        against = (equations.padded(equations.aliased[:, :, None])[:, span, 0] & named[span]).any(axis=1)
        coding = zip(block.factors, block.full)
        if reduced := [f for f, full in coding if not full or (against.all() and f in design.references)]:
            distinct, which = np.unique(
                [equations.references[factor] for factor in reduced], axis=1, return_inverse=True
            )
            index[:, span] = len(names) + which.reshape(-1, 1, 1)
            names += map(":".join, zip(*(level_names(frame.levels[f][codes]) for f, codes in zip(reduced, distinct))))
    return Indexed(names, index[:, frame.terms])
