"""What many tests share."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regpipe.options import Job
from regpipe.pipeline import run_job
from regpipe.tuning import Tuning

ROOT = Path(__file__).parent.parent
FLIGHTS = ROOT / "data" / "flights"
COMMAND = [sys.executable, "-m", "regpipe"]


def reference(name):
    """A folder of public reference data, which is not part of the project."""
    folder = ROOT.parent / "shared" / "reference" / name
    if not folder.is_dir():
        pytest.skip(f"the public reference data '{name}' is not beside the checkout")
    return folder


def write(path, data, **options):
    """One Parquet file from a table, a data frame or a dict of columns."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.Table.from_pandas(data, preserve_index=False) if isinstance(data, pd.DataFrame) else pa.table(data)
    pq.write_table(table, path, **options)
    return path


def write_split(folder, frame, files, **options):
    """A data frame as consecutive files."""
    for index, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
        write(Path(folder) / f"part-{index}.parquet", frame.iloc[rows], **options)
    return folder


def tuned(**thresholds):
    """`regpipe.fit`, with other thresholds."""

    def fit(data, formula, **options):
        return run_job(Job.parse({"data": data, "formula": formula, **options}), tuning=Tuning(**thresholds))

    return fit


def column(fit, name="estimate"):
    """A column of the coefficients, by term."""
    return dict(zip(fit.coefficients["term"].to_pylist(), fit.coefficients[name].to_pylist()))


def summary(fit):
    (row,) = fit.summary.to_pylist()
    return row


def regret(fit, kind):
    return [row for row in fit.regret.to_pylist() if row["kind"] == kind]


def command(*arguments, **options):
    """Run `regpipe` as a user does."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value
