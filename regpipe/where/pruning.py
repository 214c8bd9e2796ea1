"""Which files and row groups a condition can match, from partition keys and Parquet's statistics."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regpipe.maths.arrays import Array
from regpipe.where.condition import Condition, column, node

_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
_LONGEST_LIST = 50


@dataclass(frozen=True)
class Bounds:
    """A column's least and greatest value in each row group, null where unknown, and whether it may have nulls."""

    low: pa.Array
    high: pa.Array
    nulls: Array


def outcomes(
    condition: Condition, size: int, exact: Mapping[str, pa.Array], bounds: Mapping[str, Bounds]
) -> tuple[Array, Array]:
    """For each of `size` files or row groups: whether some row may make the condition true, and whether false."""

    def holds(test: Condition, columns: Mapping[str, pa.Array], unknown: bool) -> Array:
        return pc.fill_null(test.matches(columns, size), unknown).to_numpy(zero_copy_only=False)

    def is_known(part: Condition) -> bool:
        return all(name in exact for name in part.columns())

    def compared(part: Condition) -> tuple[Array, Array] | None:
        left, right = part.arguments
        flipped = is_known(left)
        subject, constant = (right, left) if flipped else (left, right)
        if subject.operation != "column" or subject.value not in bounds or any(constant.columns()):
            return None
        ends = {"low": bounds[subject.value].low, "high": bounds[subject.value].high}
        below = {end: node("<", column(end), constant) for end in ends}
        above = {end: node("<", constant, column(end)) for end in ends}
        if part.operation == "=":
            outside = node("or", above["low"], below["high"])
            return ~holds(outside, ends, False), holds(node("or", below["low"], above["high"]), ends, True)
        some, every = (above["high"], above["low"]) if flipped else (below["low"], below["high"])
        return holds(some, ends, True), ~holds(every, ends, False)

    def visit(part: Condition) -> tuple[Array, Array]:
        anything = np.ones(size, bool)
        if is_known(part):
            return holds(part, exact, False), holds(node("not", part), exact, False)
        match part.operation, part.arguments:
            case "not", [inner]:
                return visit(inner)[::-1]
            case "and" | "or", inners:
                true, false = zip(*map(visit, inners))
                joins = (np.logical_and, np.logical_or)[:: 1 if part.operation == "and" else -1]
                return reduce(joins[0], true), reduce(joins[1], false)
            case "in", [subject, *options] if len(options) <= _LONGEST_LIST:
                return visit(node("or", *(node("=", subject, option) for option in options)))
            case "is null", [subject] if subject.operation == "column" and subject.value in bounds:
                return bounds[subject.value].nulls, anything
            case "<" | "=", _:
                return compared(part) or (anything, anything)
        return anything, anything

    return visit(condition)


def group_bounds(metadata: Any, groups: Sequence[int], leaf: int) -> Bounds | None:
    """None for a type whose statistics cannot be trusted to order as `where` does."""
    described = metadata.schema.column(leaf)
    logical, physical = json.loads(described.logical_type.to_json()), described.physical_type
    raw = logical["Type"] == "Timestamp"
    if raw:
        type_ = pa.timestamp(_UNITS[logical["timeUnit"]])
    elif logical["Type"] in ("None", "Int") and physical in ("INT32", "INT64", "FLOAT", "DOUBLE"):
        whole = pa.int64() if logical.get("isSigned", True) else pa.uint64()
        type_ = {"FLOAT": pa.float32(), "DOUBLE": pa.float64()}.get(physical, whole)
    elif logical["Type"] in ("Date", "String"):
        raw, type_ = True, pa.date32() if logical["Type"] == "Date" else pa.binary()
    else:
        return None
    found = [metadata.row_group(group).column(leaf).statistics for group in groups]
    known = [statistics if statistics is not None and statistics.has_min_max else None for statistics in found]
    low = [None if own is None else own.min_raw if raw else own.min for own in known]
    high = [None if own is None else own.max_raw if raw else own.max for own in known]
    if pa.types.is_floating(type_):  # statistics leave out NaN, which `where` takes as the greatest value
        high = [np.nan] * len(high)
    nulls = np.array([own is None or not own.has_null_count or own.null_count > 0 for own in found])
    ends = pa.array(low, type_, from_pandas=True), pa.array(high, type_)
    # A writer may cut a long text short in the middle of a character; its bytes still order correctly.
    least, greatest = (end.view(pa.string()) if type_ == pa.binary() else end for end in ends)
    return Bounds(least, greatest, nulls)


def groups_that_may_match(
    condition: Condition, metadata: Any, groups: Sequence[int], leaves: Mapping[str, int]
) -> list[int]:
    used = {name: group_bounds(metadata, groups, leaves[name]) for name in set(condition.columns()) & leaves.keys()}
    possible, _ = outcomes(condition, len(groups), {}, {name: bounds for name, bounds in used.items() if bounds})
    return [group for group, keep in zip(groups, possible) if keep]
