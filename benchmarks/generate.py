"""Writes a workload's files: standard normal columns, with pyarrow's default settings unless it says otherwise."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.workloads import Workload

# Later files are copies, which are as slow to read and much quicker to write.
_DISTINCT_FILES = 40


def generate(workload: Workload, folder: Path) -> None:
    if (folder / "_SUCCESS").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"part-{index:06}.parquet" for index in range(workload.files)]
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                lambda i: pq.write_table(_table(workload, i), paths[i], **workload.writer),
                range(len(paths[:_DISTINCT_FILES])),
            )
        )
    for index in range(_DISTINCT_FILES, len(paths)):
        shutil.copyfile(paths[index % _DISTINCT_FILES], paths[index])
    (folder / "_SUCCESS").touch()


def _table(workload: Workload, index: int) -> pa.Table:
    random, rows = np.random.default_rng(index), workload.rows
    if workload.skewed:
        rows = int(rows * workload.files * 0.6 / (index + 1) ** 2)
    x = random.standard_normal((workload.numbers, rows))
    y = 1 + np.linspace(1, -1, workload.numbers) @ x + random.standard_normal(rows)
    columns = {}
    for name, levels in workload.labels.items():
        codes = random.integers(levels, size=rows)
        y += np.sin(codes)
        columns[name] = pa.array([f"level {k}" for k in range(levels)]).take(codes) if name[0] == "g" else codes
    for name, values in zip([*workload.terms, "y"], [*x, y]):
        columns[name] = _stored(
            values, workload.stored_as, random.random(rows) < workload.nulls if workload.nulls else None
        )
    if "weights" in workload.options:
        columns["w"] = random.uniform(0.5, 2, rows)
    return pa.table(columns | {f"unused{j}": y for j in range(workload.unused)})


def _stored(values: np.ndarray, type_: str, nulls: np.ndarray | None) -> pa.Array:
    if type_ == "decimal":
        return pc.round(pa.array(values), 4).cast(pa.decimal128(12, 4))
    return pa.array((values * 1e6 if type_ == "int64" else values).astype(type_), mask=nulls)
