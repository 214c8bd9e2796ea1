"""Library functions as Prefect tasks, and which of their errors are worth another try."""

import logging
from collections.abc import Callable
from typing import Any, cast

from prefect import Task
from prefect.cache_policies import NO_CACHE

from regpipe.errors import DataChangedError, RegpipeError, TransientError

RETRY_SECONDS = [2.0, 10.0, 30.0]


def is_worth_retrying(error: object) -> bool:
    """A changed file needs a new plan, which the pipeline sees to."""
    return isinstance(error, TransientError) and not isinstance(error, DataChangedError)


def as_task[F: Callable[..., Any]](function: F, /, name: str | None = None) -> F:
    """Arguments and result go around Prefect, which would walk through every file of a plan and copy what it met."""
    name = name or function.__name__

    def call(*arguments: Any) -> Any:
        results = []
        Task(
            lambda: results.append(function(*arguments)),
            name=name,
            task_run_name=name,
            description=function.__doc__,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=RETRY_SECONDS,
            retry_condition_fn=lambda task, run, state: is_worth_retrying(state.data),
        )()
        return results.pop()

    return cast(F, call)


def _without_traceback(record: logging.LogRecord) -> bool:
    """regpipe's own errors say all there is to say, and Prefect's log line quotes them."""
    if record.exc_info and isinstance(record.exc_info[1], RegpipeError):
        record.exc_info = None
    return True


for _logger in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_logger).addFilter(_without_traceback)
