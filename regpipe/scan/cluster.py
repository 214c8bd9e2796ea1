"""Running a graph on dask.distributed. Only statistics travel."""

import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from dask.task_spec import Task, TaskRef
from distributed import Client, KilledWorker, as_completed, default_client, rejoin, secede

from regpipe.data.location import Location
from regpipe.errors import JobError, TransientError
from regpipe.scan.graph import Graph
from regpipe.scan.progress import Progress
from regpipe.version import VERSION

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


@dataclass(frozen=True)
class Cluster:
    client: Client
    threads: int = 1

    def require_within_reach(self, *places: Location) -> None:
        for path in (place.path for place in places if place.is_local):
            for worker, found in self.client.run(os.path.exists, path, on_error="ignore").items():
                if not found:
                    raise JobError(
                        f"The dask worker {worker} cannot find {path}. `data` and `out` must be in an object store, "
                        "or at the same path on every worker."
                    )

    def compute(self, graph: Graph, key: Any, progress: Progress) -> Any:
        # Holding the reading tasks' own futures would keep all their statistics in memory.
        ticks = {(f"rows-{own[0]}", own[1]): own for own in graph.sizes}
        tasks = graph.tasks | {tick: Task(tick, attrgetter("rows_read"), TaskRef(own)) for tick, own in ticks.items()}
        result, *counts = futures = self.client.get(tasks, [key, *ticks], sync=False)
        try:
            for future, rows in as_completed(counts, loop=self.client.loop, with_results=True):
                if isinstance(rows, BaseException):
                    raise rows
                progress.advance(rows, graph.sizes[ticks[future.key]])
            return result.result()
        except KilledWorker as error:
            raise TransientError(
                f"{error.allowed_failures + 1} workers died on the same task, probably out of memory. Give them more."
            ) from None
        except (CancelledError, OSError) as error:
            raise TransientError(f"The dask cluster was lost ({error}). Run again when it is back.") from None
        finally:
            for future in futures:
                future.release()


@contextmanager
def connect(address: str | None) -> Iterator[Cluster | None]:
    """The scheduler at an address; or else the active client's, if there is one."""
    if not (opened := _client_at(address) if address else _active_client()):
        yield None
        return
    with opened as client, _without_a_worker_thread():
        _require_ready(client)
        yield Cluster(client)


@contextmanager
def _without_a_worker_thread() -> Iterator[None]:
    """Inside a dask task, give up its thread meanwhile: the tasks that it waits for may have no other."""
    with ExitStack() as stack:
        # Outside a worker; in a thread that is not the worker's own; or in one that was given up already.
        with suppress(ValueError, AttributeError, KeyError):
            secede()
            stack.callback(rejoin)
        yield


def _client_at(address: str) -> AbstractContextManager[Client]:
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise TransientError(
            f"Cannot reach a dask scheduler at {address}. Check that it runs, and the address."
        ) from None
    except ValueError as error:
        raise JobError(f"`scheduler` is {address!r}: {error}. Write it like tcp://host:8786.") from None


def _active_client() -> AbstractContextManager[Client] | None:
    try:
        return nullcontext(default_client())
    except ValueError:
        return None


def _require_ready(client: Client) -> None:
    def installed() -> str | None:  # a local function is sent whole, so it runs where regpipe is absent
        try:
            import regpipe
        except ImportError:
            return None
        return getattr(regpipe, "__version__", None)

    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise TransientError(f"The dask cluster got no worker in {_WORKER_SECONDS} s. Start some.") from None
    versions = {f"worker {address}": found for address, found in client.run(installed, on_error="ignore").items()}
    for who, version in (versions | {"scheduler": client.run_on_scheduler(installed)}).items():
        if version != VERSION:
            found = f"regpipe {version}" if version else "no regpipe"
            raise JobError(f"The dask {who} has {found}. Install regpipe {VERSION} on the scheduler and every worker.")
