"""Which files and row groups a condition can match, from partition keys and Parquet's statistics."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from regpipe.convert import to_arrow, to_numpy
from regpipe.errors import JobError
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
        return to_numpy(test.matches(columns, size), fill=unknown)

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
                if part.operation == "and":
                    return np.all(true, axis=0), np.any(false, axis=0)
                return np.any(true, axis=0), np.all(false, axis=0)
            case "in", [subject, *options] if len(options) <= _LONGEST_LIST:
                return visit(node("or", *(node("=", subject, option) for option in options)))
            case "is null", [subject] if subject.operation == "column" and subject.value in bounds:
                return bounds[subject.value].nulls, anything
            case "<" | "=", _:
                with suppress(JobError):  # if the rows cannot be compared either, they will say so, by their name
                    return compared(part) or (anything, anything)
        return anything, anything

    return visit(condition)


def group_bounds(metadata: Any, groups: Sequence[int], leaf: int) -> Bounds | None:
    """None for a type whose statistics cannot be trusted to order as `where` does."""
    if (type_ := _type_of_bounds(metadata.schema.column(leaf))) is None:
        return None
    raw = pa.types.is_temporal(type_) or type_ == pa.binary()
    found = [metadata.row_group(group).column(leaf).statistics for group in groups]
    known = [statistics if statistics is not None and statistics.has_min_max else None for statistics in found]
    low = [None if own is None else own.min_raw if raw else own.min for own in known]
    high = [None if own is None else own.max_raw if raw else own.max for own in known]
    if pa.types.is_floating(type_):  # statistics leave out NaN, which `where` takes as the greatest value
        low, high = [None if end != end else end for end in low], [np.nan] * len(high)
    nulls = np.array([own is None or not own.has_null_count or own.null_count > 0 for own in found])
    ends = to_arrow(low, type_), to_arrow(high, type_)
    # A writer may cut a long text short in the middle of a character; its bytes still order correctly.
    least, greatest = (end.view(pa.string()) if type_ == pa.binary() else end for end in ends)
    return Bounds(least, greatest, nulls)


def _type_of_bounds(described: Any) -> pa.DataType | None:
    logical = json.loads(described.logical_type.to_json())
    match logical["Type"], described.physical_type:
        case "None" | "Int", "INT32" | "INT64":
            return pa.int64() if logical.get("isSigned", True) else pa.uint64()
        case "None" | "String", "BYTE_ARRAY":
            return pa.binary()
        case "None", physical:
            return {"FLOAT": pa.float32(), "DOUBLE": pa.float64(), "BOOLEAN": pa.bool_()}.get(physical)
        case "Decimal", _ if logical["precision"] <= 38:
            return pa.decimal128(logical["precision"], logical["scale"])
        case "Date", _:
            return pa.date32()
        case "Time", physical:
            return (pa.time32 if physical == "INT32" else pa.time64)(_UNITS[logical["timeUnit"]])
        case "Timestamp", _:
            return pa.timestamp(_UNITS[logical["timeUnit"]], "UTC" if logical["isAdjustedToUTC"] else None)
    return None


def groups_that_may_match(
    condition: Condition, metadata: Any, groups: Sequence[int], leaves: Mapping[str, int]
) -> list[int]:
    # Parquet holds a duration as a bare integer. Only Arrow's schema has its unit, and in a wide file that is slow.
    declared = metadata.schema.to_arrow_schema() if _has_interval(condition) else ()
    durations = {field.name: field.type for field in declared if pa.types.is_duration(field.type)}
    bounds = {}
    for name in set(condition.columns()) & leaves.keys():
        if own := group_bounds(metadata, groups, leaves[name]):
            type_ = durations.get(metadata.schema.column(leaves[name]).path, own.low.type)
            bounds[name] = Bounds(own.low.view(type_), own.high.view(type_), own.nulls)
    possible, _ = outcomes(condition, len(groups), {}, bounds)
    return [group for group, keep in zip(groups, possible) if keep]


def _has_interval(condition: Condition) -> bool:
    return isinstance(condition.value, timedelta) or any(map(_has_interval, condition.arguments))
