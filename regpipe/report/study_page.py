"""The page of a Monte Carlo study: mean regret against n, beside its closed forms."""

from typing import Any, Literal

import pyarrow as pa

from regpipe.report.charts import Axis, Chart, Series
from regpipe.report.rows import Row
from regpipe.report.templating import render

_COLOURS: dict[str, Literal["blue", "amber", "green"]] = {"ols": "blue", "orthonormal": "amber", "orthogonal": "green"}
_Z = 1.96


def render_study(table: pa.Table) -> str:
    rows = table.to_pylist()
    return render("study.html", panels={design: _panel(own) for design, own in _by(rows, "design").items()}, rows=rows)


def _panel(rows: list[Row]) -> Row:
    errors = [
        abs(row["mean_regret"] - row["closed_form"]) / row["std_error"]
        for row in rows
        if row["closed_form"] is not None and row["std_error"]
    ]
    return {
        "charts": [_chart(p, sorted(own, key=lambda row: row["n"])) for p, own in sorted(_by(rows, "p").items())],
        "compared": len(errors),
        "agreeing": sum(error <= _Z for error in errors),
        "worst": max(errors, default=0),
    }


def _chart(p: int, rows: list[Row]) -> Chart:
    series = []
    for estimator, own in _by(rows, "estimator").items():
        n, colour = [row["n"] for row in own], _COLOURS[estimator]
        low, mean, high = ([_positive(row["mean_regret"] + z * row["std_error"]) for row in own] for z in (-_Z, 0, _Z))
        series.append(Series(estimator, "dots", mean, n, colour, low, high, legend=True))
        series.append(Series(f"{estimator}, closed form", "line", [row["closed_form"] for row in own], n, colour))
    sizes = list(_by(rows, "n"))
    series.append(Series("p/n", "dashed", [p / n for n in sizes], sizes, "grey", legend=True))
    if bounds := {row["n"]: row["bound"] for row in rows if row["bound"] not in (None, row["p_over_n"])}:
        series.append(Series("B²p/n", "dotted", list(bounds.values()), list(bounds), "red", legend=True))
    return Chart(f"p = {p}", Axis("rows, n", "logarithmic", ticks=sizes), Axis("mean regret", "logarithmic"), series)


def _positive(value: float) -> float | None:
    """Nothing else has a place on a logarithmic axis."""
    return value if value > 0 else None


def _by(rows: list[Row], column: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups
