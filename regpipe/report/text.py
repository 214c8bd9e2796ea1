"""The regression table that is printed."""

import pyarrow as pa

from regpipe.assess.run import Run
from regpipe.report.formats import counted, number, p_value
from regpipe.report.rows import Row, rows_of
from regpipe.report.verdict import verdict

MAX_MODELS = 3
PRINTED_TERMS = 60


def as_text(run: Run) -> str:
    summary = run.table("summary")
    first = summary.slice(0, 1).to_pylist()[0]
    lines = [" ".join(first["formula"].split()), describe_job(first)]
    shown = summary.num_rows if first["group_key"] is None else MAX_MODELS
    for model in summary.slice(0, shown).to_pylist():
        lines += ["", title_of(model)] if summary.num_rows > 1 or model["group_key"] else [""]
        lines += (
            _coefficients(rows_of(run.table("coefficients"), model), model)
            if model["status"] == "ok"
            else [model["status"]]
        )
        lines += ["", *describe_model(model)]
    if summary.num_rows > shown:
        rest = counted(summary.num_rows - shown, "more model")
        lines += ["", f"… and {rest}, in the `coefficients` and `summary` tables."]
    if dropped := ", ".join(f"{entry['column']} {entry['rows']:,}" for entry in first["dropped_by_column"]):
        lines.append(f"Missing values: {dropped}")
    return "\n".join(_printable(line) for line in [*lines, "", *verdict(run)])


def title_of(model: Row) -> str:
    return ", ".join(filter(None, [model["response"], model["group_key"]]))


def describe_job(summary: Row) -> str:
    errors = {"iid": "", "hc1": "robust (HC1) errors", "cluster": f"errors clustered by {summary['cluster']}"}
    start, files = summary["window_start"], summary["files_read"] + summary["files_reused"]
    parts = [
        summary["estimator"],
        errors.get(summary["vcov"]),
        summary["weights"] and f"weighted by {summary['weights']}",
        summary["filter"] and f"where {' '.join(summary['filter'].split())}",
        start and f"window from {start:%Y-%m-%d %H:%M} UTC",
        counted(files, "file") + (f" ({summary['files_reused']:,} reused)" if summary["files_reused"] else ""),
        f"{summary['seconds']:.2f} s",
    ]
    return " · ".join(filter(None, parts))


def describe_model(model: Row) -> list[str]:
    def line(*entries: tuple[str, str, str]) -> str:
        return "   ".join(f"{label} {model[name]:{style}}" for label, name, style in entries if model[name] is not None)

    lines = [
        line(("n", "n", ","), ("dropped", "n_dropped", ","), ("singletons", "n_singletons", ","),
             ("clusters", "n_clusters", ","), ("rank", "rank", ","), ("residual df", "df_residual", ",")),
        line(("R²", "r_squared", ".4f"), ("adjusted", "adj_r_squared", ".4f"), ("within", "within_r_squared", ".4f"),
             ("σ", "sigma", ".5g"), ("penalty", "penalty", ".4g"), ("F", "f_statistic", ".5g")),
    ]  # fmt: skip
    if model["f_p_value"] is not None:
        lines[1] += f" (p {p_value(model['f_p_value'])})"
    return list(filter(None, lines))


def _coefficients(table: pa.Table, model: Row) -> list[str]:
    rows = [["term", "estimate", "std error", "t", "p", "95% low", "95% high"]]
    for term in table.slice(0, PRINTED_TERMS).to_pylist():
        estimate = "aliased" if term["aliased"] else number(term["estimate"])
        tests = [number(term["std_error"], 4), number(term["statistic"], 4), p_value(term["p_value"])]
        rows.append([term["term"], estimate, *tests, number(term["conf_low"], 5), number(term["conf_high"], 5)])
    rows = [row[: 7 if model["vcov"] else 2] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows]
    return lines + [f"… and {table.num_rows - PRINTED_TERMS:,} more terms, in the `coefficients` table."] * (
        table.num_rows > PRINTED_TERMS
    )


def _printable(line: str) -> str:
    """A level's name must not move the terminal's cursor."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)
