"""One model's coefficients and regret across runs."""

import contextlib
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regpipe.assess.run import Run
from regpipe.convert import to_arrow, to_numpy
from regpipe.errors import RegpipeError
from regpipe.maths.arrays import Array, ratio
from regpipe.report.charts import Axis, Chart, Series
from regpipe.report.formats import clip
from regpipe.report.rows import Row, rows_of, where

MAX_CHARTS = 6
CANDIDATE_TERMS = 200
MAX_ROWS_READ = 500_000

_REGRETS = {
    "previous": "Relative regret of the previous model, on the new rows",
    "expected": "Expected relative regret",
    "estimator": "Relative regret against least squares",
}
_TERM = ["term", "estimate", "conf_low", "conf_high"]


@dataclass(frozen=True)
class Timeline:
    """Several runs' tables as one, oldest first, with each row's `step` in `labels`."""

    labels: list[str]
    coefficients: pa.Table
    regret: pa.Table


@dataclass(frozen=True)
class History:
    runs: int
    regret: list[Chart]
    coefficients: list[Chart]
    terms: int  # how many the charts were chosen from


def timeline(run: Run, earlier: list[Run]) -> Timeline | None:
    """Large runs get a shorter history, so that reading it stays cheap."""
    affordable = max(1, MAX_ROWS_READ // (run.table("coefficients").num_rows + run.table("regret").num_rows))
    whole = []
    for own in [*reversed(earlier[:affordable]), run]:
        with contextlib.suppress(RegpipeError):
            whole.append((own.run_id, own.table("coefficients"), own.table("regret")))
    if len(whole) < 2:
        return None
    run_ids, coefficients, regret = zip(*whole)
    return Timeline(
        _labels(run_ids), _stacked(coefficients, _TERM), _stacked(regret, ["kind", "relative_regret", "drift"])
    )


def history(runs: Timeline, model: Row) -> History:
    x, regret = Axis(labels=runs.labels), rows_of(runs.regret, model)

    def along(table: pa.Table, *columns: str) -> list[list[float | None]]:
        steps = table["step"].to_pylist()
        found = [dict(zip(steps, table[column].to_pylist())) for column in columns]
        return [[own.get(step) for step in range(len(runs.labels))] for own in found]

    regrets = []
    for kind, title in _REGRETS.items():
        values, drift = along(where(regret, kind=kind), "relative_regret", "drift")
        if any(drift) or any(value > 0 for value in filter(None, values)):
            series = Series(kind, "bars", values, flagged=list(map(bool, drift)))
            regrets.append(Chart(title, x, Axis(percent=True), [series]))

    coefficients = rows_of(runs.coefficients, model)
    latest = where(coefficients, step=len(runs.labels) - 1)
    names = latest["term"].filter(latest["estimate"].is_valid())[:CANDIDATE_TERMS]
    charts = []
    for name in _moved_most(coefficients, names):
        estimate, low, high = along(where(coefficients, term=name), *_TERM[1:])
        charts.append(Chart(clip(name), x, Axis(), [Series("Estimate", "band", estimate, low=low, high=high)]))
    return History(len(runs.labels), regrets, charts, len(names))


def _moved_most(coefficients: pa.Table, names: pa.ChunkedArray) -> list[str]:
    """By the range of the estimates, against the width of the interval or else their size. In the formula's order."""
    index = to_numpy(pc.index_in(coefficients["term"], value_set=names), fill=len(names))
    estimate, low, high = (to_numpy(coefficients[column]) for column in _TERM[1:])

    def largest(values: Array) -> Array:
        found = np.full(len(names) + 1, np.nan)
        np.fmax.at(found, index, values)
        return found[:-1]

    scale = largest(np.where(np.isnan(low), np.abs(estimate), high - low))
    moved = ratio(largest(estimate) + largest(-estimate), scale, 0)
    most_moved = np.argsort(-moved, kind="stable")[:MAX_CHARTS]
    return names.take(to_arrow(np.sort(most_moved))).to_pylist()


def _stacked(tables: tuple[pa.Table, ...], columns: list[str]) -> pa.Table:
    steps = np.repeat(np.arange(len(tables)), [table.num_rows for table in tables])
    stack = pa.concat_tables(table.select(["response", "group_key", *columns]) for table in tables)
    return stack.combine_chunks().append_column("step", to_arrow(steps))


def _labels(run_ids: tuple[str, ...]) -> list[str]:
    """A run's id starts with its `as_of`, which spares reading its summary."""
    times = [datetime.fromisoformat(run_id.partition("-")[0]) for run_id in run_ids]
    daily = len({time.date() for time in times}) == len(times)
    return [f"{time:%Y-%m-%d}" if daily else f"{time:%Y-%m-%d %H:%M:%S}" for time in times]
