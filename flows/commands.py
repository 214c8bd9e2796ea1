"""`regpipe run`, `serve` and `study`. Each checks its input before it turns to a server."""

import logging
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import TYPE_CHECKING, Any

import httpx
import msgspec
import prefect
from prefect.settings import get_current_settings

from regpipe.errors import JobError, TransientError
from regpipe.jobfile import read_job_file
from regpipe.options import Options, Study

from . import lifeline
from .recovery import recover
from .server import Server, free_port

if TYPE_CHECKING:
    from regpipe.result import Fit


def run(path: str) -> Fit:
    return _run_flow("fit", read_job_file(path).job)


def study(options: Study) -> str:
    table = _run_flow("study", options)
    return f"Measured {len(table):,} points, each on {options.repeats:,} training sets. See {options.out}/study.html."


def serve(paths: Sequence[str], port: int | None = None) -> None:
    from .deployments import read_deployments
    from .runner import run_on_schedule

    deployments = read_deployments(paths)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # until Prefect's runner takes it over
    with ExitStack() as stack:
        if url := _own_api_url():
            if port is not None:
                raise JobError("`--port` does not apply when PREFECT_API_URL is set. Leave one of them out.")
            _say(f"Using the Prefect server at {url}")
        else:
            server = Server(free_port() if port == 0 else port or 4200, temporary=False)
            process = stack.enter_context(server.running())
            lost = f"The Prefect server has stopped. See {server.log_file}, and start again."
            stack.enter_context(lifeline.depending_on(process, lost))
            recover()
            _say(f"The Prefect UI is at {server.url}, and its password is in {server.password_file}")
        _say(f"Serving {', '.join(deployment.name for deployment in deployments)}. Ctrl-C stops.")
        run_on_schedule(deployments)


def _run_flow(name: str, options: Options) -> Any:
    def load() -> Any:
        return getattr(import_module(f"regpipe.flows.{name}"), name)

    with ExitStack() as stack:
        if not _own_api_url():
            stack.enter_context(Server(free_port(), temporary=True).running(meanwhile=load))
        flow = load()
        for handler in logging.getLogger().handlers:
            handler.addFilter(_is_not_about_failure)
        for sender in ("EventsWorker", "APILogWorker"):  # at exit they warn of whatever they have yet to send
            logging.getLogger(sender).setLevel(logging.ERROR)
        return flow(**msgspec.structs.asdict(options))


def _own_api_url() -> str | None:
    """The user's own server, if they have named one, fit to be shown. It must answer."""
    if not (url := get_current_settings().api.url):
        return None
    shown = re.sub("//[^/]*@", "//", url)
    try:
        with prefect.get_client(sync_client=True) as client:
            client.hello()
    except httpx.HTTPStatusError as error:
        raise JobError(
            f"The server at {shown} answers {error.response.status_code} {error.response.reason_phrase}. Check that "
            "PREFECT_API_URL ends in /api, and PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
        ) from None
    except httpx.HTTPError, httpx.InvalidURL:
        raise TransientError(
            f"Cannot reach the Prefect server at {shown}. Start it, or unset PREFECT_API_URL to let regpipe start one."
        ) from None
    return shown


def _is_not_about_failure(record: logging.LogRecord) -> bool:
    """Prefect tells of a failure four times, and its server still hears all of them. The command says it once."""
    about_run = record.name in ("prefect.flow_runs", "prefect.task_runs")
    ending = re.match("Finished in state (?!Completed)", record.getMessage())
    return not (about_run and (record.levelno >= logging.ERROR or ending))


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
