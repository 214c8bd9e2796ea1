"""Runs for the tests to render."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

import regpipe
from tests.support import write


def sample(seed=0, n=400, slope=2.0):
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, n))
    return {"y": 1 + slope * x + noise, "x": x, "z": z, "twice": 2 * x, "g": random.choice(["a", "b", "c"], n)}


def write_days(folder, slopes):
    for day, slope in enumerate(slopes):
        write(folder / f"day={day}" / "part.parquet", sample(day, slope=slope))
    return folder


def run_of(data, formula, **options):
    return regpipe.fit(pa.table(data) if isinstance(data, dict) else data, formula, **options)._run


def with_tables(run, **tables):
    return replace(run, tables=run.tables | tables)


def repeated(table, rows, **columns):
    """The first row many times, with some columns replaced: sizes that would take too long to fit."""
    table = table.take(np.zeros(rows, int))
    for name, values in columns.items():
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(values, table[name].type))
    return table
