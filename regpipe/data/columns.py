"""The columns that a job uses, and where each file keeps them. No file's schema is taken on trust."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from msgspec import Struct

from regpipe.data.files import File
from regpipe.data.keys import Key
from regpipe.data.types import Kind, kind_of
from regpipe.errors import DataError

_BOOKKEEPING = re.compile(r"__(index_level_\d+|null_dask_index)__|_hoodie_\w+|_rescued_data")
_ARTICLED = {"number": "a number", "text": "text", "time": "a time of day"}


class Column(Struct, frozen=True):
    name: str  # as the job spells it
    kind: Kind
    type: str  # as Arrow prints it, in the file below
    seen_in: str
    categorical: bool = False
    key: str | None = None  # the partition key that gives its values
    has_twin: bool = False  # whether another column differs from it only in case
    respelt: bool = False  # whether that file spells it in another case


class AbsentColumnError(DataError):
    """Some files lack a column. A scan raises it with the name alone; `survey.absence` then finds the files."""


class Names:
    """Finds a name exactly, or else regardless of case and of how its accents are encoded."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._alike: dict[str, list[str]] = {}
        for name in self.names:
            self._alike.setdefault(folded(name), []).append(name)

    def has_twin(self, name: str) -> bool:
        return len(self._alike.get(folded(name), ())) > 1

    def find(self, name: str, file: object) -> str | None:
        alike = self._alike.get(folded(name), [])
        found = [other for other in alike if other == name] or alike
        if len(found) > 1:
            raise DataError(
                f"{file} has the columns {' and '.join(map(repr, found))}, so {name!r} is ambiguous. Pick one."
            )
        return found[0] if found else None


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(name))


def leaves(fields: Iterable[pa.Field]) -> Iterator[pa.Field]:
    """The fields, with each struct replaced by its own: `s.x`."""
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from leaves(field.flatten())
        else:
            yield field


@dataclass(frozen=True)
class Selection:
    columns: tuple[Column, ...]
    keys: dict[str, Key]
    everything: frozenset[str] | None = None  # under `y ~ .`, the folded names of all columns: a file may have no other

    def bind(self, schema: pa.Schema, file: File) -> tuple[dict[str, pa.Field], dict[str, str]]:
        """The field, or else the partition key, that holds each column in this file."""
        fields = list(leaves(schema))
        names, by_name = Names(field.name for field in fields), {field.name: field for field in fields}
        stored, keyed = {}, {}
        for column in self.columns:
            key = Names(file.keys).find(column.name, file) if file.keys else None
            name = None if key and column.key else names.find(column.name, file)
            if column.respelt and names.has_twin(column.name):
                raise DataError(
                    f"{file} has two columns that differ only in case, and {column.seen_in} has only the one that is "
                    f"not {column.name!r}. Rename one of them, or leave one of the files out of `data`."
                )
            if column.has_twin and name != column.name:
                name = None
            if name is not None:
                stored[column.name] = by_name[name]
            elif key:
                keyed[column.name] = key
            else:
                raise AbsentColumnError(column.name)
            _require_kind(column, self.keys[key].type if name is None and key else stored[column.name].type, file)
        if self.everything is not None:
            for name in names.names:
                if folded(name) not in self.everything and not is_bookkeeping(name):
                    raise AbsentColumnError(name)
        return stored, keyed


def _require_kind(column: Column, type_: pa.DataType, file: File) -> None:
    if (kind := kind_of(type_)) not in (column.kind, "null"):
        found, wanted = (_ARTICLED.get(k, f"a {k}") for k in (str(type_) if kind == "unusable" else kind, column.kind))
        raise DataError(
            f"The column {column.name!r} is {wanted} ({column.type}) in {column.seen_in}, but {found} ({type_}) in "
            f"{file}. Rewrite the files so that they agree."
        )
