"""The fit as a flow: a task for each stage, then artifacts and an event for drift."""

import time
from collections.abc import Callable
from typing import Any

import msgspec
from prefect import get_run_logger
from prefect.runtime import flow_run

from regpipe.errors import TransientError
from regpipe.options import Job
from regpipe.pipeline import run_job
from regpipe.result import Fit

from . import artifacts, lifeline
from .drift import announce_drift
from .parameters import flow_of
from .tasks import RETRY_SECONDS, as_task


@flow_of(Job)
def fit(job: Job) -> Fit:
    lifeline.hold()
    job = msgspec.structs.replace(job, as_of=job.as_of or flow_run.scheduled_start_time.isoformat())
    with artifacts.reporting(job.name) as report:
        result = _run(job)
        announce_drift(job, result)
        report(result)
    return result


def _run(job: Job) -> Fit:
    """Opening `out` and reaching a cluster come before the first task, so their retries are here."""
    begun = False

    def stage[F: Callable[..., Any]](function: F, /) -> F:
        nonlocal begun
        begun = True
        return as_task(function)

    for seconds in RETRY_SECONDS:
        try:
            return run_job(job, stage)
        except TransientError as error:
            if begun:
                raise
            get_run_logger().warning("%s Trying again in %g s.", error, seconds)
            time.sleep(seconds)
    return run_job(job, stage)
