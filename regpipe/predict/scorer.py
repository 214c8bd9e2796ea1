"""A model applied to batches and to files. Every row is kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from regpipe.convert import to_arrow
from regpipe.data.batches import Binding, RowRange
from regpipe.data.columns import Names, Selection
from regpipe.data.files import File
from regpipe.data.location import Location, explained
from regpipe.data.parquet import reading, whole_batches
from regpipe.errors import DataError
from regpipe.formula.design import Design
from regpipe.formula.expression import Expression
from regpipe.maths.prediction.model import Model
from regpipe.scan.progress import Progress
from regpipe.scan.rows import RowMaker
from regpipe.store.writing import repetitive_columns


@dataclass(frozen=True)
class Counts:
    rows_read: int = 0
    missing: int = 0
    unseen: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(self.rows_read + other.rows_read, self.missing + other.missing, self.unseen + other.unseen)


def for_prediction(design: Design, weighted: bool) -> Design:
    """The design without the columns that only fitting needs."""
    layout, numerics = design.layout, list(design.numerics)
    numerics[layout.response_columns] = [Expression("number", "0")] * layout.responses
    design = msgspec.structs.replace(
        design, numerics=tuple(numerics), cluster=(), weights=design.weights if weighted else None
    )
    used = {*design.number_columns, *design.label_columns}
    return msgspec.structs.replace(design, columns=tuple(column for column in design.columns if column.name in used))


@dataclass(frozen=True)
class Scorer:
    design: Design
    model: Model
    selection: Selection
    responses: list[str]
    intervals: bool

    @cached_property
    def new_columns(self) -> list[str]:
        stems = ["prediction"] if len(self.responses) == 1 else [f"prediction_{name}" for name in self.responses]
        return [stem + end for end in ("", "_low", "_high")[: 3 if self.intervals else 1] for stem in stems]

    def scored(self, file: File, progress: Progress) -> Iterator[tuple[pa.Table, Counts]]:
        """At least one table, so that an empty file keeps its schema."""
        maker, binding = RowMaker(self.design), None
        with reading(file):
            for table, share in whole_batches(file):
                progress.advance(table.num_rows, file.size * share)
                columns, counts = [pa.nulls(0, pa.float64())] * len(self.new_columns), Counts()
                if table.num_rows:
                    binding = binding or self._bind(table.schema, file)
                    batch = binding.batch(table, [RowRange(file, 0, table.num_rows, 0)])
                    with np.errstate(all="ignore"):
                        columns, counts = self._score(maker, batch.columns, table.num_rows)
                for name, column in zip(self.new_columns, columns):
                    table = table.append_column(name, column)
                yield table, counts

    def _bind(self, schema: pa.Schema, file: File) -> Binding:
        names = Names([*schema.names, *file.keys])
        for name in [*self.new_columns, "prediction_low", "prediction_high"]:
            if names.find(name, file):
                raise DataError(
                    f"{file} already has a column {name!r}. Score the original data, or rename that column."
                )
        return Binding(self.selection, schema, file, {})

    def _score(self, maker: RowMaker, columns: dict[str, pa.Array], size: int) -> tuple[list[pa.Array], Counts]:
        values = maker.values(columns, size)
        if (weights := self.design.weights) and weights in values.missing:  # which costs a row only its interval
            values.numbers[weights] = np.where(values.missing.pop(weights), np.nan, values.numbers[weights])
        rows, missing = maker.rows(values), values.incomplete()
        for column in rows.columns:
            missing |= ~np.isfinite(column)
        known = np.flatnonzero(~missing)
        rows = rows.take(known) if len(known) < size else rows
        results = np.full((len(self.new_columns), size), np.nan)
        if rows.size:
            centre = self.model.predict(rows)
            margin = self.model.margins(rows) if self.intervals else None
            results[:, known if len(known) < size else slice(None)] = (
                centre if margin is None else np.concatenate([centre, centre - margin, centre + margin])
            )
        unseen = int(np.isnan(results[0]).sum()) - (size - len(known))
        counts = Counts(size, size - len(known), unseen)
        return [to_arrow(result, mask=~np.isfinite(result)) for result in results], counts


def write_scored(scorer: Scorer, progress: Progress, file: File, target: Location) -> Counts:
    total, writer = Counts(), None
    for table, counts in scorer.scored(file, progress):
        with explained("write", target):
            writer = writer or _open_writer(target, table.schema)
            writer.write_table(table)
        total += counts
    assert writer
    with explained("write", target):
        writer.close()
    return total


def _open_writer(target: Location, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        target.path, schema, filesystem=target.filesystem, use_dictionary=repetitive_columns(schema)
    )
