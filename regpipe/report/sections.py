"""What the page says about one model. Each section caps its rows, and knows how many there were."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regpipe.convert import to_arrow, to_numpy, to_scalar
from regpipe.report.charts import Axis, Chart, Series, Values
from regpipe.report.forest import has_intervals, placed
from regpipe.report.formats import clip
from regpipe.report.rows import Row, head, where, worst_first

MAX_FLAGGED = 50
MAX_DIRECTIONS = 8
MAX_SPREAD_TERMS = 50
NEGLIGIBLE_SHARE = 1e-7

_TERM = ["term", "estimate", "std_error", "p_value", "conf_low", "conf_high", "aliased", "reference"]


@dataclass(frozen=True)
class Terms:
    rows: list[Row]
    total: int
    intervals: bool


@dataclass(frozen=True)
class Partitions:
    regret: Chart | None  # a chart is None where it would be empty
    loss: Chart | None
    dropped: Chart | None
    flagged: list[Row]
    total_flagged: int
    drawn: int
    total: int


@dataclass(frozen=True)
class Directions:
    kind: str
    rows: list[Row]
    total: int
    regret: float


def terms(coefficients: pa.Table, most: int, variable_of: Mapping[str, str]) -> Terms:
    rows = head(coefficients.select(_TERM), most)
    return Terms(placed(rows, variable_of), coefficients.num_rows, has_intervals(rows))


def spread(coefficients: pa.Table, groups: int, variable_of: Mapping[str, str]) -> Terms:
    """Each term's median over the groups, between its 5th and 95th percentiles."""
    estimates, rows = to_numpy(coefficients["estimate"]).reshape(groups, -1), []
    for term, values in zip(head(coefficients, MAX_SPREAD_TERMS), estimates.T):
        if len(values := values[~np.isnan(values)]):
            low, middle, high = np.percentile(values, [5, 50, 95]).tolist()
            rows.append(term | {"conf_low": low, "estimate": middle, "conf_high": high, "groups": len(values)})
    return Terms(placed(rows, variable_of), estimates.shape[1], intervals=True)


def kinds(regret: pa.Table) -> list[Row]:
    """The kinds of regret that have a single row."""
    compared = pc.and_(pc.equal(regret["kind"], to_scalar("held_out")), regret["drift"].is_valid())
    return head(regret.filter(pc.invert(compared)), regret.num_rows)


def partitions(regret: pa.Table, most: int) -> Partitions | None:
    if (held_out := where(regret, kind="held_out")).num_rows < 2:
        return None
    columns = ["partition", "n", "n_dropped", "loss", "relative_regret", "drift"]
    drawn = _worst_of_neighbours(held_out, most).select(columns).to_pydict()
    names = Axis(labels=[clip(name) for name in drawn["partition"]])

    def bars(title: str, values: Values, y: Axis, flagged: list[bool] | None = None) -> Chart | None:
        visible = any(value > 0 for value in filter(None, values))
        return Chart(title, names, y, [Series(title, "bars", values, flagged=flagged)]) if visible else None

    dropped = [lost / (kept + lost) if lost else 0 for kept, lost in zip(drawn["n"], drawn["n_dropped"])]
    flagged = worst_first(where(held_out, drift=True))
    return Partitions(
        regret=bars("Relative regret", drawn["relative_regret"], Axis(percent=True), drawn["drift"]),
        loss=bars("Mean squared error", drawn["loss"], Axis(), drawn["drift"]),
        dropped=bars("Share dropped, by partition", dropped, Axis(percent=True)),
        flagged=head(flagged, MAX_FLAGGED),
        total_flagged=flagged.num_rows,
        drawn=len(dropped),
        total=held_out.num_rows,
    )


def directions(table: pa.Table) -> list[Directions]:
    found = []
    for kind in pc.unique(table["kind"]).to_pylist():
        own = where(table, kind=kind)
        if (regret := pc.sum(own["regret"]).as_py() or 0) > 0:
            notable = own.filter(pc.greater(own["regret"], to_scalar(NEGLIGIBLE_SHARE * regret)))
            largest = notable.take(pc.array_sort_indices(notable["regret"], "descending"))
            found.append(Directions(kind, head(largest, MAX_DIRECTIONS), own.num_rows, regret))
    return found


def path(table: pa.Table) -> list[Chart]:
    rows = [row for row in head(table, table.num_rows) if row["penalty"] and row["loss"] is not None]
    chosen, penalties = [row for row in rows if row["chosen"]], [row["penalty"] for row in rows]

    def chart(title: str, column: str, low: Values | None = None, high: Values | None = None) -> Chart:
        line = Series(title, "band" if low else "line", [row[column] for row in rows], penalties, low=low, high=high)
        dot = Series("Chosen", "dots", [row[column] for row in chosen], [row["penalty"] for row in chosen], "amber")
        return Chart(title, Axis("penalty λ", "logarithmic"), Axis(), [dot, line])

    low, high = ([row["loss"] + sign * (row["loss_std_error"] or 0) for row in rows] for sign in (-1, 1))
    return [chart("Cross-validated error", "loss", low, high), chart("Terms kept", "nonzero")] if rows else []


def _worst_of_neighbours(held_out: pa.Table, most: int) -> pa.Table:
    """Thins the partitions without losing a peak or a flag."""
    if held_out.num_rows <= most:
        return held_out
    regret, drift = to_numpy(held_out["relative_regret"], fill=0), to_numpy(held_out["drift"], fill=False)
    rank = np.lexsort((regret, drift)).argsort()
    worst = [near[rank[near].argmax()] for near in np.array_split(np.arange(len(rank)), most)]
    return held_out.take(to_arrow(worst, pa.int64()))
