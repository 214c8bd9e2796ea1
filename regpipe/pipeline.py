"""The one way through, which Python, the command and the flow all take."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Protocol

from regpipe.assess.assess import assess
from regpipe.data.location import Location
from regpipe.data.source import IN_MEMORY, Source, is_table, table_source
from regpipe.errors import DataChangedError
from regpipe.maths.reduction.reducer import Reducer
from regpipe.options import Job
from regpipe.plan.plan import plan
from regpipe.publish.publish import publish
from regpipe.result import Fit
from regpipe.scan.blas import limit_scipy_too
from regpipe.scan.runners import open_runner
from regpipe.scan.scan import Usage, scan
from regpipe.solve.solve import Solution, solve, solver_of
from regpipe.store.archive import Archive
from regpipe.tuning import DEFAULT_TUNING, PYTHON_TUNING, Tuning

ATTEMPTS = 3

log = logging.getLogger("regpipe")


class Stage(Protocol):
    """Wraps each stage, as the flow does to make it a task."""

    def __call__[F: Callable[..., Any]](self, function: F, /) -> F: ...


def fit(data: Any, formula: str, **options: Any) -> Fit:
    """Fit a linear model, and publish it if `out` is given.

    `data` is a Parquet folder, file or glob, or a list of them, local or a URL; or a pyarrow, pandas or Polars table,
    or any Arrow stream. docs/options.md lists the options.

    >>> fit("data/flights", "arr_delay ~ dep_delay + carrier", where="month >= 6", out="out/flights")
    """
    job = Job.parse({"data": IN_MEMORY if is_table(data) else data, "formula": formula, **options})
    with table_source(data) if is_table(data) else nullcontext() as source:
        return run_job(job, source=source, tuning=PYTHON_TUNING)


def run_job(
    job: Job, stage: Stage = lambda function: function, source: Source | None = None, tuning: Tuning = DEFAULT_TUNING
) -> Fit:
    """Plan, scan and solve, assess and publish; and start again if a file changes under the scan."""
    for _ in range(ATTEMPTS - 1):
        try:
            return _run_stages(job, stage, source, tuning)
        except DataChangedError as error:
            log.warning("Starting again: %s", error)
    return _run_stages(job, stage, source, tuning)


def _run_stages(job: Job, stage: Stage, source: Source | None, tuning: Tuning) -> Fit:
    with (
        Archive(Location.parse(job.out)).writing_as(job.name) if job.out else nullcontext() as archive,
        open_runner(job.scheduler, job.threads, shared=source is None) as runner,
    ):
        planned = stage(plan)(job, archive, source, tuning)
        solver, usage = solver_of(planned), Usage()
        step: Reducer[Any] | Solution = next(solver)
        while isinstance(step, Reducer):  # once, for most fits
            slices, used = stage(scan)(planned, step, runner)
            limit_scipy_too()  # only now, so that its memory does not add to the scan's
            step, usage = stage(solve)(solver, slices), usage + used
        run = stage(assess)(planned, step, usage)
        stage(publish)(planned, run, usage)
    return Fit(run)
