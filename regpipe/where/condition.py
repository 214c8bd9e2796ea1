"""A condition as a small tree, and its value on Arrow arrays. Nulls, NaN and division behave as in DuckDB."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property, partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from regpipe.convert import to_arrow, to_scalar
from regpipe.errors import JobError
from regpipe.where import constants
from regpipe.where.like import like

type Value = Any  # an Arrow array or scalar

_NULL, _FALSE, _ZERO = map(to_scalar, (None, False, 0))

# How a message names the operations that are not spelt as the user's SQL spells them.
_ACTIONS = {
    **dict.fromkeys(("<", "=", "in"), "compare"),
    **dict.fromkeys(("and", "or", "not", "is true"), "find true or false in"),
    "negate": "negate",
}


@dataclass(frozen=True)
class Condition:
    """`operation` is "column" or "literal", with a `value`, or one of `OPERATIONS`, with arguments."""

    operation: str
    arguments: tuple[Condition, ...] = ()
    value: Any = None

    def columns(self) -> Iterator[str]:
        if self.operation == "column":
            yield self.value
        for argument in self.arguments:
            yield from argument.columns()

    def evaluate(self, columns: Mapping[str, pa.Array]) -> Value:
        if self.operation == "column":
            return _normalised(columns[self.value])
        if self.operation == "literal":
            return self._constant[0]
        values = [argument.evaluate(columns) for argument in self.arguments]
        try:
            return OPERATIONS[self.operation](*values)
        except (pa.ArrowException, ValueError, ArithmeticError) as error:
            kinds = " and ".join(dict.fromkeys(str(value.type) for value in values))
            names = ", ".join(map(repr, dict.fromkeys(self.columns()))) or "constants"
            cause = "" if isinstance(error, pa.ArrowNotImplementedError) else f" ({error})"
            action = _ACTIONS.get(self.operation, f"apply {self.operation.upper()} to")
            raise JobError(
                f"`where` cannot {action} {kinds} in its part on {names}{cause}. "
                "Compare like with like: text goes in single quotes, dates are written '2024-01-31', and durations "
                "INTERVAL 12 HOUR."
            ) from None

    @cached_property
    def _constant(self) -> pa.Array:
        """Converted once for all batches. An array, because unpickling a scalar imports pandas."""
        return pa.repeat(to_scalar(self.value), 1)

    def matches(self, columns: Mapping[str, pa.Array], rows: int) -> pa.Array:
        """True, false or null for each row."""
        value = node("and", self).evaluate(columns)
        return pa.repeat(value, rows) if isinstance(value, pa.Scalar) else value


def node(operation: str, *arguments: Condition) -> Condition:
    return Condition(operation, arguments)


def column(name: str) -> Condition:
    return Condition("column", value=name)


def literal(value: object) -> Condition:
    return Condition("literal", value=value)


def _normalised(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return _normalised(array.storage)
    if types.is_dictionary(array.type):
        return _normalised(array.dictionary).take(array.indices)
    type_ = array.type
    if types.is_integer(type_):
        return array.cast(pa.decimal128(20) if type_ == pa.uint64() else pa.int64())
    if types.is_timestamp(type_):
        return array.cast(pa.timestamp(type_.unit, type_.tz and "UTC"))
    text = (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())
    return array.cast(pa.string(), safe=False) if type_ in text else computable(array)


def computable(array: pa.Array) -> pa.Array:
    """Arrow has few kernels for its narrowest floats and decimals."""
    if types.is_decimal(array.type) and array.type.bit_width < 128:
        return array.cast(pa.decimal128(array.type.precision, array.type.scale))
    return array.cast(pa.float32()) if types.is_float16(array.type) else array


def _is_number(value: Value) -> bool:
    return types.is_integer(value.type) or types.is_floating(value.type) or types.is_decimal(value.type)


def _read_as(text: str, other: Value) -> pa.Scalar:
    """A quoted constant takes the type of what it is compared with. DuckDB would round one that does not fit."""
    type_ = other.type
    if types.is_time(type_):
        return to_scalar(constants.time_of_day(text))
    if types.is_date(type_):
        if constants.timestamp(text) != datetime.combine(day := constants.day(text), time()):
            raise ValueError(f"{text!r} is more than a date: put DATE or TIMESTAMP before it")
        return to_scalar(day)
    if types.is_temporal(type_):
        return to_scalar(constants.moment(text))
    if not _is_number(other):
        return to_scalar(text).cast(type_)
    if types.is_floating(type_) or not math.isfinite(float(text)):
        return to_scalar(float(text), _float_like(other))
    if (units := Decimal(text).scaleb(getattr(type_, "scale", 0))) != units.to_integral_value():
        raise ValueError(f"{text!r} has more decimals than that type: leave out the quotes")
    return to_scalar(Decimal(text))


def _float_like(value: Value) -> pa.DataType:
    return value.type if types.is_floating(value.type) else pa.float64()


def _alike(left: Value, right: Value) -> tuple[Value, Value]:
    """The two in types that Arrow's kernels take together."""
    for _ in range(2):
        left, right = right, left
        if types.is_null(left.type):
            left = left.cast(pa.int64() if types.is_null(right.type) else right.type)
        elif isinstance(left, pa.Scalar) and types.is_string(left.type) and right.type not in (pa.string(), pa.null()):
            left = _read_as(left.as_py(), right)
        elif types.is_boolean(left.type) and _is_number(right):
            left = left.cast(pa.int64())
    if types.is_timestamp(left.type) or types.is_timestamp(right.type):
        return _timestamp_like(left, right), _timestamp_like(right, left)
    if not (_is_number(left) and _is_number(right)) or left.type == right.type:
        return left, right
    if floats := [value.type for value in (left, right) if types.is_floating(value.type)]:
        common = pa.float64() if pa.float64() in floats else pa.float32()
        return _as_float(left, common), _as_float(right, common)
    return _as_wide_decimal(left), _as_wide_decimal(right)


def _as_wide_decimal(value: Value) -> Value:
    return value.cast(pa.decimal256(getattr(value.type, "precision", 19), getattr(value.type, "scale", 0)))


def _timestamp_like(value: Value, other: Value) -> Value:
    """With the other's zone, and in a unit that can hold it."""
    if not types.is_timestamp(value.type):
        return value
    zone = None if types.is_date(other.type) else value.type.tz or getattr(other.type, "tz", None)
    if zone and not value.type.tz and isinstance(other, pa.Scalar) and not isinstance(value, pa.Scalar):
        raise ValueError(
            "the constant has an offset and the column has no time zone: leave the offset out, or put TIMESTAMPTZ "
            "before the constant if the column is in UTC"
        )
    unit = "us" if value.type.unit == "ns" and _is_beyond_nanoseconds(other) else value.type.unit
    return value.cast(pa.timestamp(unit, zone), safe=False)


def _without_zone(value: Value) -> Value:
    """The same moments, which spares Arrow looking up the zone for each."""
    return value.cast(pa.timestamp(value.type.unit)) if types.is_timestamp(value.type) else value


def _is_beyond_nanoseconds(value: Value) -> bool:
    """As '9999-12-31' is, which often stands for no end."""
    day = _without_zone(value).as_py() if isinstance(value, pa.Scalar) else None
    return isinstance(day, date) and not 1677 < day.year < 2262


def _whole(value: Value, other: Value, rounding: Callable[[Decimal], int]) -> Value:
    """A decimal constant that is compared with integers, as an integer: `k < 5.5` is `k < 6`, and far quicker."""
    constant = value.as_py() if isinstance(value, pa.Scalar) and types.is_integer(other.type) else None
    return to_scalar(rounding(constant)) if isinstance(constant, Decimal) and abs(constant) < 2**62 else value


def _as_float(value: Value, type_: pa.DataType) -> Value:
    # By way of text, because Arrow's own cast can be a last digit off: then 0.1 would not equal 0.1.
    exact = value.cast(pa.string()) if types.is_decimal(value.type) else value
    return exact.cast(type_, safe=False)


def _less(left: Value, right: Value) -> Value:
    left, right = _alike(_whole(left, right, math.floor), _whole(right, left, math.ceil))
    if types.is_floating(left.type):  # NaN is greater than every number
        return pc.or_(pc.less(left, right), pc.and_not(pc.is_nan(right), pc.is_nan(left)))
    return pc.less(left, right)


def _equal(left: Value, right: Value) -> Value:
    if any(types.is_integer(a.type) and types.is_decimal(b.type) for a, b in ((left, right), (right, left))):
        return pc.invert(pc.or_(_less(left, right), _less(right, left)))
    left, right = _alike(left, right)
    if types.is_floating(left.type):
        return pc.or_(pc.equal(left, right), pc.and_(pc.is_nan(left), pc.is_nan(right)))
    return pc.equal(left, right)


def _is_in(value: Value, *options: Value) -> Value:
    hashable = value.type in (pa.int64(), pa.string()) and not isinstance(value, pa.Scalar)
    if hashable and all(isinstance(option, pa.Scalar) and option.type == value.type for option in options):
        listed = to_arrow([option.as_py() for option in options], value.type)
        return pc.if_else(pc.is_valid(value), pc.is_in(value, listed), _NULL)
    return reduce(pc.or_kleene, (_equal(value, option) for option in options))


def _add(left: Value, right: Value) -> Value:
    for day, count in ((left, right), (right, left)):
        if types.is_date(day.type) and types.is_integer(count.type):
            return pc.add_checked(_days(day), count).cast(pa.int32()).cast(pa.date32())
    return pc.add_checked(*_alike(left, right))


def _subtract(left: Value, right: Value) -> Value:
    if types.is_date(left.type) and types.is_integer(right.type):
        return _add(left, pc.negate_checked(right))
    left, right = _alike(left, right)
    if types.is_date(left.type) and types.is_date(right.type):
        return pc.subtract(_days(left), _days(right))
    return pc.subtract_checked(left, right)


def _days(day: Value) -> Value:
    return day.cast(pa.date32()).cast(pa.int32()).cast(pa.int64())


def _divide(left: Value, right: Value) -> Value:
    left, right = _alike(left, right)
    return pc.divide(_as_float(left, _float_like(left)), _as_float(right, _float_like(left)))


def _remainder(left: Value, right: Value) -> Value:
    left, right = _alike(left, right)
    if not types.is_floating(right.type):
        right = pc.if_else(_equal(right, _ZERO), _NULL, right)
    return pc.remainder(left, right)


def _like(text: Value, pattern: Value, escape: Value, ignore_case: bool) -> Value:
    if not (isinstance(pattern, pa.Scalar) and isinstance(escape, pa.Scalar)):
        raise ValueError("the pattern must be a constant")
    if not (pattern.is_valid and escape.is_valid) or types.is_null(text.type):
        return to_scalar(None, pa.bool_())
    if not all(types.is_string(value.type) for value in (text, pattern, escape)):
        raise ValueError("it takes only text")
    return like(text, pattern.as_py(), escape.as_py(), ignore_case)


def _date(value: Value) -> Value:
    return _without_zone(value).cast(pa.date32())


def _part(name: str, value: Value) -> Value:
    return pc.call_function(name, [_without_zone(value)])


def _truth(value: Value) -> Value:
    if types.is_string(value.type):
        raise ValueError("text is neither true nor false")
    return value.cast(pa.bool_())


def _keeping_null(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda value: value if types.is_null(value.type) else function(value)


OPERATIONS: dict[str, Callable[..., Value]] = {
    "and": lambda *values: reduce(pc.and_kleene, map(_truth, values)),
    "or": lambda *values: reduce(pc.or_kleene, map(_truth, values)),
    "not": lambda value: pc.invert(_truth(value)),
    "<": _less,
    "=": _equal,
    "in": _is_in,
    "is null": pc.is_null,
    "is true": lambda value: pc.fill_null(_truth(value), _FALSE),
    "like": partial(_like, ignore_case=False),
    "ilike": partial(_like, ignore_case=True),
    "+": _add,
    "-": _subtract,
    "*": lambda left, right: pc.multiply_checked(*_alike(left, right)),
    "/": _divide,
    "%": _remainder,
    "negate": _keeping_null(pc.negate_checked),
    "abs": _keeping_null(pc.abs_checked),
    "lower": _keeping_null(pc.utf8_lower),
    "upper": _keeping_null(pc.utf8_upper),
    "date": _keeping_null(_date),
    **{part: _keeping_null(partial(_part, part)) for part in ("year", "month", "day", "hour")},
}
