"""A row for each group, with the columns of `by` in their own types."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from regpipe.assess.assessment import Assessment
from regpipe.convert import to_arrow
from regpipe.formula.design import level_names
from regpipe.maths.arrays import Array


def build(assessment: Assessment) -> pa.Table | None:
    tabulator, frame = assessment.tabulator, assessment.tabulator.frame
    if not frame.groups:
        return None
    table = tabulator.table("groups", (frame.group_count, 1), {})
    index = np.tile(np.arange(frame.group_count), len(tabulator.responses))
    types = {column.name: column.value_type for column in assessment.plan.design.columns}
    for name, labels in zip(frame.layout.by, frame.groups):
        values = _in_own_type(labels.levels, types[name]).take(to_arrow(labels.codes[index]))
        while name in table.column_names:
            name += "_"
        table = table.append_column(name, values)
    return table


def _in_own_type(levels: Array, stored: pa.DataType) -> pa.Array:
    """Labels are widened while they are merged. Narrow them again where every file's values allow."""
    values = to_arrow(level_names(levels) if levels.dtype == object else levels)
    if pa.types.is_timestamp(values.type) and pa.types.is_timestamp(stored):
        return values.cast(pa.timestamp(values.type.unit, stored.tz))
    with suppress(ValueError):
        if pa.types.is_decimal(stored):
            return values.cast(pa.string()).cast(pa.decimal128(stored.precision, stored.scale))
        if pa.types.is_integer(stored):
            return values.cast(stored)
    return values
