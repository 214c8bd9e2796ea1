"""The `regpipe.drift` event: at most one for a run, and only for drift that has not been announced."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
from prefect.events import emit_event

from regpipe.data.location import Location
from regpipe.data.source import natural_order
from regpipe.errors import RegpipeError
from regpipe.options import Job
from regpipe.result import Fit
from regpipe.store.archive import Archive

EVENT = "regpipe.drift"

_LISTED = 20
_COLUMNS = ("kind", "response", "group_key", "partition", "last_partition", "note")

type Row = dict[str, Any]
type Span = tuple[object, tuple[Any, ...], tuple[Any, ...]]


def announce_drift(job: Job, fit: Fit) -> None:
    if not (rows := new_drift(job, fit)):
        return
    first, others = rows[0], f" (and {len(rows) - 1:,} more)" * (len(rows) > 1)
    label = " … ".join(dict.fromkeys([first["partition"], first["last_partition"]]))
    emit_event(
        EVENT,
        resource={"prefect.resource.id": f"regpipe.job.{job.name}", "prefect.resource.name": job.name},
        payload={
            "job": job.name,
            "run_id": fit.run_id,
            "out": job.out,
            "message": f"{job.name} drifts on {label}: {first['note']}{others}",
            "count": len(rows),
            "findings": rows[:_LISTED],
        },
    )


def new_drift(job: Job, fit: Fit) -> list[Row]:
    """Drift of the previous model on new rows, then the drifting partitions that the last run did not flag."""
    rows = _flagged(fit.regret, "held_out")
    known = [_span(row) for row in _flagged_last_time(job, fit)] if rows else []
    return _flagged(fit.regret, "previous") + [row for row in rows if not _overlaps(_span(row), known)]


def _flagged_last_time(job: Job, fit: Fit) -> list[Row]:
    with suppress(RegpipeError):  # an alert too many is better than one lost
        if job.out:
            archive = Archive(Location.parse(job.out))
            last = next(archive.runs_of(fit.summary["model_id"][0].as_py(), before=fit.run_id), None)
            if last and (regret := archive.readable_table(last, "regret")):
                return _flagged(regret, "held_out")
    return []


def _flagged(regret: pa.Table, kind: str) -> list[Row]:
    return [row for row in regret.select(_COLUMNS).filter(regret["drift"]).to_pylist() if row["kind"] == kind]


def _span(row: Row) -> Span:
    """A row may pool partitions, and the pools' edges move as partitions come and go."""
    return (row["response"], row["group_key"]), natural_order(row["partition"]), natural_order(row["last_partition"])


def _overlaps(span: Span, others: list[Span]) -> bool:
    model, first, last = span
    return any(model == other and first <= end and start <= last for other, start, end in others)
