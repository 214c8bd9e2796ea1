"""Timing and peak memory. This process imports nothing heavy, since a child inherits its parent's peak."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from statistics import median

from benchmarks.contestants import CONTESTANTS, Task

REGPIPE = str(Path(sys.executable).with_name("regpipe"))

_RUNS = 5
_SECONDS_EACH = 12


@dataclass(frozen=True)
class Result:
    seconds: float
    megabytes: float
    answer: float | None = None


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def elsewhere(function: str, *arguments):
    """Call `module:function` in a process of its own."""
    with new_process() as process:
        return process.submit(_call, function, *arguments).result()


def race(task: Task, names: list[str]) -> dict[str, Result]:
    """Each contestant has its own warm process. They take turns, so that a slow spell of the machine hits all alike."""
    runs: dict[str, list[Result]] = {name: [] for name in names}
    with ExitStack() as stack:
        processes = {name: stack.enter_context(new_process()) for name in names}
        for turn in range(1 + _RUNS):
            for name, own in list(runs.items())[:: -1 if turn % 2 else 1]:
                if len(own) < 2 or sum(run.seconds for run in own) < _SECONDS_EACH:
                    own.append(processes[name].submit(_timed, name, task).result())
                    time.sleep(0.15)  # BLAS's idle threads spin for a moment
    return {
        name: Result(median(run.seconds for run in own[1:]), own[0].megabytes, own[0].answer)
        for name, own in runs.items()
    }


def whole_process(arguments: list, runs: int = 1, **options) -> Result:
    results = []
    for _ in range(runs):
        start = time.perf_counter()
        with subprocess.Popen(
            list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options
        ) as process:
            errors = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{arguments} failed:\n{errors.decode()}")
        results.append(Result(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6))
    return Result(median(result.seconds for result in results), max(result.megabytes for result in results))


def _call(function: str, *arguments):
    module, _, name = function.partition(":")
    return getattr(import_module(module), name)(*arguments)


def _timed(name: str, task: Task) -> Result:
    start = time.perf_counter()
    answer = CONTESTANTS[name](task)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Result(seconds, peak * 1024 / 1e6, None if answer is None else float(answer))
