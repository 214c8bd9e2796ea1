"""Picking rows in Arrow, since a table may be far too long to turn into Python values."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from regpipe.convert import to_rows, to_scalar

type Row = dict[str, Any]


def where(table: pa.Table, **equal: object) -> pa.Table:
    for column, value in equal.items():
        table = table.filter(pc.equal(table[column], to_scalar(value, table[column].type)))
    return table


def rows_of(table: pa.Table, model: Row) -> pa.Table:
    """The rows that belong to one row of the summary."""
    if model["group_key"] is not None:
        table = where(table, group_key=model["group_key"])
    return where(table, response=model["response"])


def head(table: pa.Table, count: int) -> list[Row]:
    """The first rows, without the run's own columns, which are the slowest to convert."""
    wanted = [name for name in table.schema.names if not name.startswith("run_")]
    return to_rows(table.slice(0, count).select(wanted))


def is_pooled(regret: pa.Table) -> pa.ChunkedArray:
    """Whether each row spans several partitions."""
    one = to_scalar(1)
    return pc.greater(regret["partitions"].fill_null(one), one)


def labelled(regret: pa.Table) -> pa.Table:
    """With "first … last" as the `partition` of a row that spans several."""
    span = pc.binary_join_element_wise(regret["partition"], regret["last_partition"], to_scalar(" … "))
    label = pc.if_else(is_pooled(regret), span, regret["partition"])
    return regret.set_column(regret.schema.get_field_index("partition"), "partition", label)


def worst_first(table: pa.Table) -> pa.Table:
    """A partition without a regret has lost its rows, and nothing is worse."""
    regret = table["relative_regret"].fill_null(to_scalar(float("inf")))
    return table.take(pc.array_sort_indices(regret, "descending"))
