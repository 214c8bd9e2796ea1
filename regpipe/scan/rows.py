"""From an Arrow batch to the rows of the model: filter, convert, drop what is missing, compute the terms."""

import zlib
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from regpipe.convert import to_arrow
from regpipe.data.batches import Batch
from regpipe.data.labels import to_labels
from regpipe.data.notes import take_notes
from regpipe.data.parquet import reading
from regpipe.data.remainders import may_have_remainders, remainders
from regpipe.data.types import new_column, nulls_of, roundoff_of, to_numbers, value_type
from regpipe.errors import DataError
from regpipe.formula.design import Design
from regpipe.maths.arrays import NO_ROUNDOFF, Array, is_safe_to_square
from regpipe.maths.columns.labels import Labels
from regpipe.maths.columns.rows import Rows
from regpipe.maths.statistic import GroupedSums, Grouping, Tally, accumulate
from regpipe.where.condition import Condition

_FOLD = "\0fold"


class _BadValueError(Exception):
    """What is wrong with a batch, which is then tried file by file to find where."""


@dataclass(frozen=True)
class Values:
    """A batch's used columns, and which rows each is missing in."""

    size: int
    numbers: dict[str, Array]
    labels: dict[str, Labels]
    missing: dict[str, Array]
    suspect: set[str]  # columns that may hold an infinity
    remainders: dict[str, Array]  # what float64 lacks of some numbers

    def incomplete(self) -> Array:
        return reduce(np.logical_or, self.missing.values(), np.zeros(self.size, bool))

    def take(self, index: Array) -> Values:
        numbers = {
            name: values.take(index, out=new_column(len(index)), mode="wrap") for name, values in self.numbers.items()
        }
        labels = {name: own.take(index) for name, own in self.labels.items()}
        return Values(len(index), numbers, labels, {}, self.suspect, {n: r[index] for n, r in self.remainders.items()})


@dataclass(frozen=True)
class RowMaker:
    design: Design
    condition: Condition | None = None
    refuse_missing: bool = False
    folds: int = 1
    unused_labels: frozenset[str] = frozenset()  # of which only the nulls matter in this pass
    exact: bool = False  # whether the rows need their remainders
    compiled: bool = False

    @cached_property
    def _finely_read(self) -> set[str]:
        summed = {name for numeric in self.design.numerics for name in numeric.summed_columns()}
        return set(self._number_columns) if self.exact else summed

    @cached_property
    def _number_columns(self) -> list[str]:
        return self.design.number_columns

    @cached_property
    def _label_columns(self) -> list[str]:
        return self.design.label_columns

    @cached_property
    def _passes_values_on(self) -> bool:
        return not self.design.weights and all(numeric.operation == "column" for numeric in self.design.numerics)

    def by_fold(self, rows: Rows) -> list[Rows]:
        if self.folds == 1 or not rows.size:
            return [rows] * self.folds
        fold = rows.labels[_FOLD].levels[rows.labels[_FOLD].codes]
        return [rows.take(np.flatnonzero(fold == index)) for index in range(self.folds)]

    def gives_views_of(self, batch: Batch) -> bool:
        plain = self._passes_values_on and not (self.condition or self._label_columns) and self.folds == 1
        return plain and all(type(array) is pa.DoubleArray and not array.null_count for array in batch.columns.values())

    def __call__(self, batch: Batch, trusting: bool = False) -> tuple[Rows, Tally]:
        """The rows that count, and a tally of those that do not.

        `trusting` saves the search for NaN and infinities where the caller is sure to find them in its sums.
        """
        try:
            with reading(batch.ranges[0].file), np.errstate(all="ignore"):
                return self._make(batch, trusting and self._passes_values_on)
        except _BadValueError as problem:
            for part in batch.by_file() if len(batch.ranges) > 1 else ():
                self(part)
            raise DataError(f"In {batch.ranges[0].file}, {problem}") from None

    def values(self, columns: dict[str, pa.Array], size: int, trusting: bool = False) -> Values:
        numbers = {name: to_numbers(columns[name]) for name in self._number_columns}
        labelled = [name for name in self._label_columns if name not in self.unused_labels]
        labels = {name: self.design.labels_of(columns[name]) for name in labelled}
        nulls = {name: nulls_of(columns[name]) for name in (*numbers, *self.unused_labels)}
        nulls |= {name: own.codes < 0 for name, own in labels.items() if size and own.codes.min() < 0}
        # A NaN in a row that is dropped for a null would never reach the sums, and yet it must be counted.
        searching = not trusting or any(mask is not None for mask in nulls.values())
        suspect = {name for name, values in numbers.items() if searching and not is_safe_to_square(values)}
        for name in suspect:
            nan, null = np.isnan(numbers[name]), nulls[name]
            nulls[name] = nan if null is None else nan | null
        missing = {name: mask for name in columns if (mask := nulls.get(name)) is not None}
        rounded = [n for n in self._finely_read if may_have_remainders(value_type(columns[n].type), numbers[n])]
        lacked = {name: remainders(columns[name], numbers[name]) for name in rounded}
        return Values(size, numbers, labels, missing, suspect, lacked)

    def rows(self, values: Values) -> Rows:
        numerics, weights = self.design.numerics, self.design.weights
        columns = [numeric.evaluate(values.numbers, values.remainders) for numeric in numerics]
        columns = [column if column.ndim else np.full(values.size, column) for column in columns]
        lacked = {
            index: values.remainders[numeric.text]
            for index, numeric in enumerate(numerics if self.exact else ())
            if numeric.operation == "column" and numeric.text in values.remainders
        }
        return Rows(
            values.size, columns, values.labels, values.numbers[weights] if weights else None, lacked, self.compiled
        )

    def _make(self, batch: Batch, trusting: bool) -> tuple[Rows, Tally]:
        columns, size = batch.columns, batch.rows
        if self.folds > 1:
            columns = columns | {_FOLD: to_arrow(_folds(batch, self.folds))}
        if self.condition:
            matches = self.condition.matches(columns, size)
            if (size := matches.true_count) < batch.rows:
                wanted = {*self._number_columns, *self._label_columns, _FOLD}
                used = [name for name in columns if name in wanted]
                kept = pa.record_batch([_filterable(columns[name]) for name in used], used).filter(matches)
                columns = dict(zip(used, kept.columns))
        values = self.values(columns, size, trusting)
        if self.folds > 1:
            values.labels[_FOLD] = to_labels(columns[_FOLD])
        notes = take_notes(batch, matches if self.condition else None, values.labels, self.design.layout.factors)
        counts = {name: count for name, mask in values.missing.items() if (count := int(np.count_nonzero(mask)))}
        dropped: tuple[GroupedSums, ...] = ()
        if counts:
            if self.refuse_missing:
                raise _BadValueError(
                    f"{next(iter(counts))!r} has a null or NaN, and `missing` is 'error'. Fill it, or use 'drop'."
                )
            incomplete = values.incomplete()
            dropped = self._dropped_by_group(values, incomplete)
            values = values.take(np.flatnonzero(~incomplete))
        complete = values.size
        values = self._with_weight(values)
        rows = self.rows(values)
        for numeric, column in zip(self.design.numerics, rows.columns):
            if (numeric.operation != "column" or numeric.text in values.suspect) and not is_safe_to_square(column):
                raise _BadValueError(_why_unsafe(numeric.text, column, numeric.uses({"log", "log1p"})))
        facts = self._facts(columns, values, rows) if rows.size else {}
        filtered, incomplete_rows, weightless = batch.rows - size, size - complete, complete - rows.size
        return rows, Tally(
            filtered, incomplete_rows, weightless, counts, notes=notes, dropped_by_group=dropped, **facts
        )

    def _with_weight(self, values: Values) -> Values:
        if not (name := self.design.weights) or not values.size:
            return values
        weights = values.numbers[name]
        if (least := weights.min()) < 0:
            raise _BadValueError(f"the weight {name!r} is negative ({least:g}). Weights must be zero or more.")
        if name in values.suspect and not is_safe_to_square(weights):
            raise _BadValueError(_why_unsafe(name, weights))
        return values if least > 0 else values.take(np.flatnonzero(weights))

    def _dropped_by_group(self, values: Values, incomplete: Array) -> tuple[GroupedSums, ...]:
        if not (by := self.design.layout.by):
            return ()
        index = np.flatnonzero(np.logical_and.reduce([incomplete, *(values.labels[name].codes >= 0 for name in by)]))
        rows = Rows(values.size, [], {name: values.labels[name] for name in by}).take(index)
        return (accumulate(Grouping(by), rows),) if rows.size else ()

    def _facts(self, columns: dict[str, pa.Array], values: Values, rows: Rows) -> dict[str, Any]:
        """What the tally keeps of the rows that count."""
        layout = self.design.layout
        responses = zip(self.design.responses, rows.columns[layout.response_columns])
        types = {
            name: value_type(columns[name].type)
            for name in self._number_columns
            if type(columns[name]) is not pa.DoubleArray
        }
        return {
            "ranges": {name: (float(own.min()), float(own.max())) for name, own in responses},
            "roundoff": {name: _stored_roundoff(type_) for name, type_ in types.items()},
            "converted": frozenset(name for name in types if may_have_remainders(types[name], values.numbers[name])),
            "least_weight": 1.0 if rows.weights is None else float(rows.weights.min()),
        }


def _stored_roundoff(type_: pa.DataType) -> float:
    return roundoff_of(type_) if pa.types.is_floating(type_) else NO_ROUNDOFF


def _why_unsafe(name: str, values: Array, has_log: bool = False) -> str:
    if np.isfinite(values).all():
        return f"{name} reaches {np.abs(values).max():.3g}, too large to square. Rescale it, or filter with `where`."
    kind = "infinite" if np.isinf(values).any() else "undefined"
    cause = ", as the log of a value ≤ 0 is" if has_log else ""
    return f"{name} is {kind} in some rows{cause}. Leave them out with `where`, or correct them."


def _folds(batch: Batch, folds: int) -> Array:
    """By the row's number in its file, in golden-ratio steps: evenly, and in step with no cycle in the data.

    Each file starts at a fold of its own, or a group that has the same row of every file would fill only one.
    """
    number = np.concatenate([np.arange(range_.start, range_.start + range_.rows) for range_ in batch.ranges])
    firsts = [zlib.crc32(range_.file.name.encode(errors="surrogateescape")) % folds for range_ in batch.ranges]
    first = np.repeat(np.array(firsts, np.int8), [range_.rows for range_ in batch.ranges])
    return ((number * 0.6180339887498949 % 1 * folds).astype(np.int8) + first) % folds


def _filterable(array: pa.Array) -> pa.Array:
    return array.cast(pa.large_string()) if array.type in (pa.string_view(), pa.binary_view()) else array
