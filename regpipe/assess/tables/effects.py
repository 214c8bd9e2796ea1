"""A row for each absorbed level."""

from functools import partial

import pyarrow as pa

from regpipe.assess.assessment import Assessment
from regpipe.assess.tabulator import Indexed, Tabulator
from regpipe.formula.design import level_names
from regpipe.maths.columns.linear import Linear


def build(assessment: Assessment) -> partial[pa.Table] | None:
    """There may be millions of levels to name, so it waits until it is read or published."""
    fitted = assessment.model.fitted
    return partial(_table, assessment.tabulator, fitted) if fitted.effects else None


def _table(tabulator: Tabulator, fitted: Linear) -> pa.Table:
    frame, tables = fitted.frame, []
    for name, lookup in zip(frame.layout.absorbed, fitted.effects):
        keys = dict(zip(lookup.factors, lookup.keys))
        level = Indexed(level_names(keys[name].levels), keys[name].codes[:, None])
        group = frame.group_of(tuple(keys[factor] for factor in frame.layout.by))[:, None]
        columns = {"effect": name, "level": level, "estimate": lookup.values}
        tables.append(tabulator.table("effects", (1, len(lookup.values)), columns, group))
    return pa.concat_tables(tables)
