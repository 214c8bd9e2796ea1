"""The regression table: its models, rows and cells, which a notebook also shows, and its printed form."""

from dataclasses import dataclass

from regpipe.assess.run import Run
from regpipe.catalogue import COVARIANCES
from regpipe.report.formats import counted, number, p_value
from regpipe.report.rows import Row, head, rows_of
from regpipe.report.verdict import verdict

MAX_MODELS = 3
PRINTED_TERMS = 60

_HEADER = ["term", "estimate", "std error", "t", "p", "95% low", "95% high"]


@dataclass(frozen=True)
class ModelTable:
    title: str  # empty for a run's only model
    status: str
    rows: list[list[str]]  # the header and then the terms; none unless the status is "ok"
    more_terms: int
    statistics: list[str]


def model_tables(run: Run, most: int) -> list[ModelTable]:
    summary, tables = run.table("summary"), []
    for model in head(summary, most):
        title = title_of(model) if summary.num_rows > 1 or model["group_key"] else ""
        rows, more_terms = [], 0
        if model["status"] == "ok":
            terms = rows_of(run.table("coefficients"), model)
            width = len(_HEADER) if model["vcov"] else 2
            rows = [row[:width] for row in [_HEADER, *map(_cells, head(terms, PRINTED_TERMS))]]
            more_terms = max(0, terms.num_rows - PRINTED_TERMS)
        tables.append(ModelTable(title, model["status"], rows, more_terms, _statistics(model)))
    return tables


def as_text(run: Run) -> str:
    summary = run.table("summary")
    job = head(summary, 1)[0]
    lines = [" ".join(job["formula"].split()), describe_job(job)]
    models = model_tables(run, summary.num_rows if job["group_key"] is None else MAX_MODELS)
    for model in models:
        lines += ["", model.title] if model.title else [""]
        lines += _aligned(model.rows) or [model.status]
        if model.more_terms:
            lines.append(f"… and {model.more_terms:,} more terms, in the `coefficients` table.")
        lines += ["", *model.statistics]
    if rest := summary.num_rows - len(models):
        lines += ["", f"… and {counted(rest, 'more model')}, in the `coefficients` and `summary` tables."]
    if dropped := ", ".join(f"{entry['column']} {entry['rows']:,}" for entry in job["dropped_by_column"]):
        lines.append(f"Missing values: {dropped}")
    return "\n".join(_printable(line) for line in [*lines, "", *verdict(run)])


def title_of(model: Row) -> str:
    return ", ".join(filter(None, [model["response"], model["group_key"]]))


def describe_job(summary: Row) -> str:
    start, files = summary["window_start"], summary["files_read"] + summary["files_reused"]
    parts = [
        summary["estimator"],
        summary["vcov"] and COVARIANCES[summary["vcov"]].description.format_map(summary),
        summary["weights"] and f"weighted by {summary['weights']}",
        summary["filter"] and f"where {' '.join(summary['filter'].split())}",
        start and f"window from {start:%Y-%m-%d %H:%M} UTC",
        counted(files, "file") + (f" ({summary['files_reused']:,} reused)" if summary["files_reused"] else ""),
        f"{summary['seconds']:.2f} s",
    ]
    return " · ".join(filter(None, parts))


def _statistics(model: Row) -> list[str]:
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


def _cells(term: Row) -> list[str]:
    estimate = "aliased" if term["aliased"] else number(term["estimate"])
    test = [number(term["std_error"], 4), number(term["statistic"], 4), p_value(term["p_value"])]
    return [term["term"], estimate, *test, number(term["conf_low"], 5), number(term["conf_high"], 5)]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip() for name, *cells in rows]


def _printable(line: str) -> str:
    """A level's name must not move the terminal's cursor."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)
