"""Types that Arrow reads as bare integers or bytes, with their meaning put back."""

import json
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from regpipe.convert import to_arrow, to_scalar
from regpipe.data.periods import period_unit
from regpipe.data.types import nulls_of, value_type
from regpipe.errors import DataError

_NAME, _DETAILS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_PERIOD, _INTERVAL = "pandas.period", "parquet.interval"


class _Period(pa.ExtensionType):  # type: ignore[misc]
    """Stands in for pandas' own type, which Arrow knows only in a process where pandas has registered it."""

    def __init__(self, details: bytes) -> None:
        self._details = details
        super().__init__(pa.int64(), _PERIOD)

    def __arrow_ext_serialize__(self) -> bytes:
        return self._details

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, details: bytes) -> _Period:
        return cls(details)


def meant_type(field: pa.Field) -> pa.DataType:
    notes = field.metadata or {}
    name = notes.get(_NAME, b"").decode(errors="replace")
    if name == _PERIOD and field.type == pa.int64():
        return _Period(notes[_DETAILS])
    if name == _INTERVAL and field.type == pa.binary(12):
        return pa.duration("ms")
    return pa.duration("ns") if types.is_interval(field.type) else field.type


def as_meant(array: pa.Array, type_: pa.DataType, subject: str) -> pa.Array:
    """A stored array in its `meant_type`. An error starts with `subject`."""
    if not types.is_duration(type_):
        return pa.ExtensionArray.from_storage(type_, array)
    layout = np.dtype("<i4, <i4, <i8" if types.is_interval(array.type) else "<i4, <i4, <u4")
    parts = np.frombuffer(array.buffers()[1], layout, len(array), array.offset * layout.itemsize)
    months, days, rest = (to_arrow(parts[part].astype(np.int64), mask=nulls_of(array)) for part in ("f0", "f1", "f2"))
    if pc.any(months.cast(pa.bool_())).as_py():
        raise DataError(f"{subject} has an INTERVAL of months or years, whose length varies. Store it as days.")
    per_day = int(np.timedelta64(1, "D") // np.timedelta64(1, type_.unit))
    return pc.add_checked(pc.multiply_checked(days, to_scalar(per_day)), rest).cast(type_)


def period_of(type_: pa.DataType) -> str | None:
    """The unit, if this is a type of periods."""
    type_ = type_.value_type if types.is_dictionary(type_) else type_
    if getattr(type_, "extension_name", None) != _PERIOD:
        return None
    return period_unit(json.loads(type_.__arrow_ext_serialize__())["freq"])


def encoding_of(type_: pa.DataType) -> str:
    """Where a type spells its values in a way of its own, so that no other type's can be matched with them."""
    if unit := period_of(type_):
        return f"period[{unit}]"
    return "fixed-size bytes" if types.is_fixed_size_binary(value_type(type_)) else ""


def with_intervals(field: pa.Field, paths: Collection[str]) -> pa.Field:
    """The field, with the leaves at these paths marked as Parquet's INTERVAL."""
    if field.name in paths:
        return field.with_metadata({_NAME: _INTERVAL})
    if not types.is_struct(field.type):
        return field
    inner = {path.removeprefix(f"{field.name}.") for path in paths if path.startswith(f"{field.name}.")}
    return field.with_type(pa.struct([with_intervals(child, inner) for child in field.type]))
