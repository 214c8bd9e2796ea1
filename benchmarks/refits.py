"""A refit beside the first fit, both publishing, in one warm process."""

import shutil
import time
from pathlib import Path
from statistics import median

import regpipe
from regpipe.options import Job
from regpipe.plan.plan import plan


def first_and_refit(folder: Path, out: Path, add_a_file: bool) -> tuple[float, float]:
    def seconds() -> float:
        start = time.perf_counter()
        regpipe.fit(folder, "y ~ .", out=out)
        return time.perf_counter() - start

    last = max(folder.glob("*.parquet"))
    hidden, firsts, refits = last.with_name("_held-back"), [], []
    for _ in range(4):
        shutil.rmtree(out, ignore_errors=True)
        if add_a_file:
            last.rename(hidden)
        try:
            firsts.append(seconds())
        finally:
            if add_a_file:
                hidden.rename(last)
        refits.append(seconds())
    return median(firsts[1:]), median(refits[1:])


def planning(folder: Path) -> tuple[float, float]:
    """Seconds, and the megabytes that the plan adds to the process."""
    import psutil

    job = Job.parse({"data": folder, "formula": "y ~ ."})
    plan(Job.parse({"data": min(folder.glob("*.parquet")), "formula": "y ~ ."}), None)
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    planned = plan(job, None)
    seconds, after = time.perf_counter() - start, psutil.Process().memory_info().rss
    assert planned.shards
    return seconds, (after - before) / 1e6
