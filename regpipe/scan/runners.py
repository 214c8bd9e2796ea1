"""Where a graph runs: on this machine's threads, or on a dask cluster."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

import dask.local
import pyarrow as pa
from dask.system import CPU_COUNT

from regpipe.data.location import Location
from regpipe.errors import JobError
from regpipe.scan.blas import blas_threads
from regpipe.scan.graph import Graph
from regpipe.scan.progress import Progress

_WORTH_RELEASING = 2**28


class Runner(Protocol):
    @property
    def threads(self) -> int:
        """How many threads one task may use when it has most of the work."""

    def require_within_reach(self, *places: Location) -> None: ...

    def compute(self, graph: Graph, key: Any, progress: Progress) -> Any: ...


@dataclass(frozen=True)
class Threads:
    threads: int

    def require_within_reach(self, *places: Location) -> None:
        """Threads see what their process sees."""

    def compute(self, graph: Graph, key: Any, progress: Progress) -> Any:
        pool = ThreadPoolExecutor(self.threads, thread_name_prefix="regpipe")
        with blas_threads(1):
            try:
                return dask.local.get_async(pool.submit, self.threads, graph.tasks, key, chunksize=1)
            finally:
                progress.stopped = True  # after an error or Ctrl-C, running tasks end at their next batch
                pool.shutdown(cancel_futures=True)
                if pa.default_memory_pool().max_memory() > _WORTH_RELEASING:  # to make room for the solve
                    pa.default_memory_pool().release_unused()


@contextmanager
def parallel_map(threads: int | None) -> Iterator[Callable[..., Iterable[Any]]]:
    """For central work on many matrices, which a thread for each does faster than BLAS's own threads."""
    with ThreadPoolExecutor(threads or CPU_COUNT) as pool, blas_threads(1):
        yield lambda function, items: (pool.map if len(items) > 1 else map)(function, items)


@contextmanager
def open_runner(scheduler: str | None, threads: int | None, shared: bool = True) -> Iterator[Runner]:
    """Data that is not `shared` exists only in this process, so it is read here."""
    if scheduler and not shared:
        raise JobError(
            "A table in memory is read where it is, so `scheduler` does not apply. Write it to Parquet first."
        )
    if scheduler or (shared and threads is None and "distributed" in sys.modules):
        from regpipe.scan.cluster import connect

        with connect(scheduler) as cluster:
            yield cluster or Threads(CPU_COUNT)
    else:
        with blas_threads(threads) if threads else nullcontext():
            yield Threads(threads or CPU_COUNT)
