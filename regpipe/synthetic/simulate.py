"""Partitioned Parquet of any size, written in bounded memory, with its truth beside it."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from regpipe.convert import to_arrow
from regpipe.data.location import Location, explained
from regpipe.errors import JobError, LimitError
from regpipe.limits import MAX_TERMS
from regpipe.options import Simulation
from regpipe.plan.known import TRUTH_FILE
from regpipe.scan.graph import Graph
from regpipe.scan.progress import Progress, tracking
from regpipe.scan.runners import open_runner
from regpipe.synthetic.designs import Population

_GROUP_VALUES = 2**22


def simulate(out: str | os.PathLike[str], **options: Any) -> str:
    """Write data with a known β to the folder `out`, and return that. It is also the `truth` to fit it with."""
    asked = Simulation.parse({"out": out, **options})
    if asked.terms > MAX_TERMS:
        raise LimitError(f"`terms` is {asked.terms:,}; the limit is {MAX_TERMS:,}.")
    place = Location.parse(asked.out)
    if place.info().is_file or place.entries():
        raise JobError(f"{place} is not empty. Name a new folder, so that nothing is overwritten or mixed.")
    population = Population(asked.design, asked.terms, asked.correlation, asked.noise)
    names = [f"x{j + 1}" for j in range(asked.terms)]
    with explained("create", place):
        place.filesystem.create_dir(place.path)
    with open_runner(None, None, shared=False) as runner, tracking("Writing", asked.rows) as progress:
        graph, files = Graph(), []
        for index in range(asked.partitions):
            rows = asked.rows * (index + 1) // asked.partitions - asked.rows * index // asked.partitions
            file = place / f"part-{index:05}.parquet"
            files.append(graph.add(_write, file, population, [*names, "y"], rows, [asked.seed, index], progress).key)
        runner.compute(graph, files, progress)
    with explained("write", place / TRUTH_FILE):
        pq.write_table(_truth(population, names), (place / TRUTH_FILE).path, filesystem=place.filesystem)
    return str(place)


def _write(
    file: Location, population: Population, names: list[str], rows: int, seed: list[int], progress: Progress
) -> None:
    random, step = np.random.default_rng(seed), min(2**20, _GROUP_VALUES // len(names))
    schema = pa.schema([(name, pa.float64()) for name in names])
    with (
        explained("write", file),
        pq.ParquetWriter(
            file.path, schema, filesystem=file.filesystem, use_dictionary=population.design != "gaussian"
        ) as writer,
    ):
        for start in range(0, rows, step):
            size = min(step, rows - start)
            writer.write_table(pa.Table.from_arrays(list(map(to_arrow, population.draw(random, size))), schema=schema))
            progress.advance(size, size)


def _truth(population: Population, names: list[str]) -> pa.Table:
    """Σ's upper triangle less its zeros, with β on the diagonal. The intercept is there for models that have one."""
    terms, sigma = to_arrow(["Intercept", *names]), np.pad(population.sigma, (1, 0))
    sigma[0, 0] = 1
    i, j = np.nonzero(np.triu(sigma))
    beta = to_arrow(np.append(0, population.beta)[i], mask=i != j)
    columns = [terms.take(to_arrow(i)), terms.take(to_arrow(j)), to_arrow(sigma[i, j]), beta]
    return pa.Table.from_arrays(columns, ["term_i", "term_j", "value", "coefficient"])
