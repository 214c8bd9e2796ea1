"""Small jobs, and child processes that cannot outlive a test."""

import json
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import psutil

from tests.support import write

ROWS = 400


def write_day(folder, day, slope=2.0):
    random = np.random.default_rng(day)
    x = random.normal(size=ROWS)
    write(folder / f"day={day}" / "part.parquet", {"x": x, "y": slope * x + random.normal(size=ROWS)})


def write_job(folder, file="job.toml", schedule=None, **options):
    options = {"data": "data", "formula": "y ~ x", "out": "out"} | options
    lines = [f"{name} = {json.dumps(value)}" for name, value in options.items()]
    (folder / file).write_text("\n".join(lines + (["[schedule]", schedule] if schedule else [])))
    return str(folder / file)


def published(out):
    return sorted((out / "summary").glob("*.parquet"))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def started(arguments, log, **options):
    """A process whose output goes to `log`. At the end it is killed, with all that it started."""
    with open(log, "w") as output:
        process = psutil.Popen(list(map(str, arguments)), stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        for member in [*process.children(recursive=True), process] if is_alive(process) else ():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait(30)
        print(log.read_text())
