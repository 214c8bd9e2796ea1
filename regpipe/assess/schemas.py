"""The published tables. No column depends on an option, so all history has one schema."""

import pyarrow as pa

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
}
