"""What files say of their labels, which only all of them together can settle: an order, and which types they mix."""

from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from regpipe.data.batches import Batch
from regpipe.data.labels import to_labels
from regpipe.data.types import kind_of, roundoff_of, value_type
from regpipe.errors import DataError
from regpipe.maths.arrays import Array
from regpipe.maths.columns.labels import Labels, Note, Notes


def take_notes(batch: Batch, kept: pa.Array | None, labels: Mapping[str, Labels], factors: Collection[str]) -> Notes:
    """Of the files that have rows which `where` and the window have `kept`."""
    notes = dict(_orders(batch, kept, factors))
    for name, own in labels.items():
        if name in batch.columns and len(own.levels) and kind_of(type_ := batch.columns[name].type) == "number":
            type_ = value_type(type_)
            notes[Note(name, type=str(type_), rounded=_may_be_rounded(own.levels, type_))] = str(batch.ranges[0].file)
    return notes


def _orders(batch: Batch, kept: pa.Array | None, factors: Collection[str]) -> Iterator[tuple[Note, str]]:
    start = 0
    last: dict[str, pa.Array] = {}
    for range_ in batch.ranges:
        for name, dictionary in range_.orders:
            is_new = name in factors and not (name in last and dictionary.equals(last[name]))
            if is_new and (kept is None or kept.slice(start, range_.rows).true_count):
                last[name], listed = dictionary, to_labels(dictionary)
                order = dict.fromkeys(listed.levels[listed.codes[listed.codes >= 0]].tolist())
                yield Note(name, order=tuple(order)), str(range_.file)
        start += range_.rows


def _may_be_rounded(levels: Array, type_: pa.DataType) -> bool:
    """Whether these are floats so large that several integers would have become one of them."""
    if not pa.types.is_floating(type_):
        return False
    return bool((np.abs(levels[np.isfinite(levels)]) >= 1 / roundoff_of(type_)).any())


def require_distinct(notes: Notes) -> None:
    """Floats cannot be matched with the ids that they may have been rounded from."""
    for floats in (note for note in notes if note.rounded):
        for other in notes:
            if other.column == floats.column and other.type not in (None, floats.type):
                raise DataError(
                    f"The labels in {floats.column!r} are {other.type} in {notes[other]}, but {floats.type} in "
                    f"{notes[floats]}, and too large for a float to keep neighbours apart. Write them again from "
                    "their source, as integers in every file."
                )


def declared_order(notes: Notes, column: str, levels: Array) -> Array | None:
    """The codes of the levels, in an order that every file's agrees with. Levels that none lists come last."""
    orders = {note.order: file for note, file in notes.items() if note.column == column and note.order}
    if not orders:
        return None
    rank = {level: position for position, level in enumerate(_merged(orders, column))}
    return np.argsort([rank.get(level, len(rank)) for level in levels.tolist()], kind="stable")


def _merged(orders: dict[tuple[Any, ...], str], column: str) -> Iterator[Any]:
    """Where the orders leave a choice, the least label goes first."""
    steps = {pair: file for order, file in orders.items() for pair in pairwise(order)}
    sorter = TopologicalSorter[Any]({order[0]: () for order in orders})
    for lower, higher in steps:
        sorter.add(higher, lower)
    try:
        sorter.prepare()
    except CycleError as error:
        raise _contradiction(column, error.args[1], steps) from None
    ready: list[Any] = []
    while sorter.is_active():
        for level in sorter.get_ready():
            heappush(ready, level)
        yield (level := heappop(ready))
        sorter.done(level)


def _contradiction(column: str, cycle: list[Any], steps: dict[tuple[Any, Any], str]) -> DataError:
    claims = [f"{lower!r} < {higher!r} in {steps[lower, higher]}" for lower, higher in pairwise(cycle)]
    return DataError(
        f"The files order the categories of {column!r} in ways that contradict each other: {'; '.join(claims)}. "
        "Rewrite them with one order, or as plain text."
    )
