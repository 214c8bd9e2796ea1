"""From arrays over groups, items and responses to Arrow tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regpipe.convert import to_arrow, to_scalar
from regpipe.formula.design import level_names
from regpipe.maths.arrays import Array
from regpipe.maths.columns.frame import Frame
from regpipe.store.tables import SCHEMAS


@dataclass(frozen=True)
class Indexed:
    """Values by their indices, so that each is converted once. An index of -1 is null."""

    values: Sequence[Any] | pa.Array
    index: Array


@dataclass(frozen=True)
class Tabulator:
    run_id: str
    run_time: datetime
    responses: list[str]
    frame: Frame

    @cached_property
    def group_keys(self) -> pa.Array:
        """`store=12`; with several columns `store=12/kind=a`, where a value's own / and % are escaped."""
        parts = []
        for name, labels in zip(self.frame.layout.by, self.frame.groups):
            levels = level_names(labels.levels)
            if len(self.frame.groups) > 1:
                levels = [level.replace("%", "%25").replace("/", "%2F") for level in levels]
            parts.append(to_arrow([f"{name}={level}" for level in levels], pa.string()).take(to_arrow(labels.codes)))
        return pc.binary_join_element_wise(*parts, to_scalar("/")) if parts else pa.nulls(1, pa.string())

    def table(
        self, name: str, shape: tuple[int, int], columns: Mapping[str, Any], group: Array | None = None
    ) -> pa.Table:
        """Rows by response, group and item. Each column broadcasts to groups × items × responses; NaN is null.

        `group` replaces the groups' own numbers. Columns that are not given are null.
        """
        if unknown := columns.keys() - SCHEMAS[name].names:
            raise KeyError(f"The table {name} has no column {unknown.pop()!r}.")
        full = (*shape, len(self.responses))
        given = {
            "run_id": self.run_id,
            "run_time": self.run_time,
            "response": Indexed(self.responses, np.arange(full[2])),
            "group_key": Indexed(self.group_keys, np.arange(full[0])[:, None, None] if group is None else group),
            **columns,
        }
        arrays = [_column(given.get(field.name), field.type, full) for field in SCHEMAS[name]]
        return pa.Table.from_arrays(arrays, schema=SCHEMAS[name])


def _column(value: Any, type_: pa.DataType, shape: tuple[int, int, int]) -> pa.Array:
    if isinstance(value, Indexed):
        index = _flat(value.index, shape)
        values = value.values if isinstance(value.values, pa.Array) else to_arrow(value.values, type_)
        return values.take(to_arrow(index, mask=index < 0))
    if not isinstance(value, np.ndarray | np.generic):
        return pa.repeat(to_scalar(value, type_), int(np.prod(shape)))
    values = _flat(value, shape)
    if values.dtype.kind != "f":
        return to_arrow(values, type_)
    return to_arrow(values, mask=~np.isfinite(values)).cast(type_)


def _flat(values: Array | np.generic, shape: tuple[int, int, int]) -> Array:
    return np.broadcast_to(values, shape).transpose(2, 0, 1).ravel()
