"""A row for each absorbed level."""

from functools import partial

import pyarrow as pa

from regpipe.assess.assessment import Assessment
from regpipe.assess.tabulator import Indexed, Tabulator
from regpipe.formula.design import level_names
from regpipe.maths.arrays import Array
from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.prediction.model import absorbed_effects


def build(assessment: Assessment) -> partial[pa.Table] | None:
    """There may be millions of levels to name, so it waits until it is read or published."""
    equations, coefficients = assessment.problem.equations, assessment.estimate.coefficients
    return partial(_table, assessment.tabulator, equations, coefficients) if equations.absorbed else None


def _table(tabulator: Tabulator, equations: NormalEquations, coefficients: Array) -> pa.Table:
    frame, tables = equations.frame, []
    for name, lookup in zip(frame.layout.absorbed, absorbed_effects(equations, coefficients)):
        (labels,) = lookup.keys_of([name])
        level = Indexed(level_names(labels.levels), labels.codes[:, None])
        group = frame.group_of(lookup.keys_of(frame.layout.by))[:, None]
        columns = {"effect": name, "level": level, "estimate": lookup.values}
        tables.append(tabulator.table("effects", (1, len(lookup.values)), columns, group))
    return pa.concat_tables(tables)
