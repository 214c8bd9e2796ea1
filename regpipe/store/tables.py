"""The published tables. No column depends on an option, so all history has one schema."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from regpipe.store.writing import repetitive_columns

_TEXT, _COUNT, _NUMBER, _FLAG, _TIME = pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us", "UTC")


def _schema(*runs: tuple[pa.DataType, str]) -> pa.Schema:
    common = [(_TEXT, "run_id"), (_TIME, "run_time"), (_TEXT, "response group_key")]
    return pa.schema([(name, type_) for type_, names in (*common, *runs) for name in names.split()])


SCHEMAS = {
    "coefficients": _schema(
        (_TEXT, "term"),
        (_NUMBER, "estimate std_error statistic p_value conf_low conf_high"),
        (_FLAG, "aliased"),
        (_TEXT, "reference"),
    ),
    "regret": _schema(
        (_TEXT, "kind partition last_partition"),
        (_COUNT, "partitions n n_dropped"),
        (_NUMBER, "mean_error loss best_loss regret relative_regret relative_regret_in_slopes p_value"),
        (_FLAG, "drift"),
        (_TEXT, "note"),
    ),
    "directions": _schema(
        (_TEXT, "kind"), (_COUNT, "direction"), (_NUMBER, "variance regret"), (_TEXT, "leading_terms")
    ),
    "effects": _schema((_TEXT, "effect level"), (_NUMBER, "estimate")),
    "path": _schema((_NUMBER, "penalty loss loss_std_error"), (_COUNT, "nonzero"), (_FLAG, "chosen")),
    "groups": _schema(),  # and then the columns of `by`
    "summary": _schema(
        (_TEXT, "job model_id data formula filter"),
        (_TIME, "window_start as_of"),
        (_TEXT, "estimator vcov status"),
        (_COUNT, "n n_dropped rank df_residual"),
        (_NUMBER, "r_squared adj_r_squared sigma f_statistic f_p_value aic bic penalty condition_number"),
        (_COUNT, "files_read files_reused"),
        (_NUMBER, "seconds"),
        (_TEXT, "version weights cluster"),
        (_COUNT, "n_clusters n_singletons"),
        (_NUMBER, "within_r_squared drift_threshold"),
        (_COUNT, "passes n_dropped_in_run"),
        (pa.list_(pa.struct([("column", _TEXT), ("rows", _COUNT)])), "dropped_by_column"),
    ),
}
IN_EVERY_RUN = ("coefficients", "regret", "directions", "summary")


def conformed(table: pa.Table, name: str, columns: Sequence[str] | None = None) -> pa.Table:
    """A stored table with today's columns, or with some of them. Those that its release lacked are null."""
    wanted, present = columns or SCHEMAS[name].names, table.schema.names
    if set(wanted) <= set(present):
        return table
    for field in SCHEMAS[name]:
        if field.name in wanted and field.name not in present:
            table = table.append_column(field, pa.nulls(table.num_rows, field.type))
    return table.select([*wanted, *(column for column in present if column not in wanted)])


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=repetitive_columns(table.schema), write_page_checksum=True)
    return sink.getvalue().to_pybytes()
