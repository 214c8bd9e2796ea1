"""The columns that a job uses, and where each file keeps them. No file's schema is taken on trust."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from msgspec import Struct

from regpipe.data.extensions import encoding_of, meant_type, period_of
from regpipe.data.files import File
from regpipe.data.keys import Key
from regpipe.data.types import Kind, declared_categories, is_ordered, kind_of, value_type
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
    zoned: bool = False  # whether it is a timestamp with a time zone
    encoding: str | None = None  # see `encoding_of`; none in a model of regpipe 0.1, which took values as stored
    value_type: pa.DataType = None  # in that file; it is not stored with a model

    def type_in(self, field: pa.Field) -> pa.DataType:
        return field.type if self.encoding is None else meant_type(field)

    def accepts(self, found: Column) -> bool:
        """Whether a model that was fitted with this column can score that one."""
        if self.encoding is None:
            stored_alike = (self.type, found.type) == ("fixed_size_binary[12]", "duration[ms]")  # an INTERVAL
            return found.kind in (self.kind, "null") or stored_alike
        return found.kind == "null" or (found.kind, found.encoding) == (self.kind, self.encoding)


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
    inferred: frozenset[str] = frozenset()  # terms that are numbers or categories as their writer says
    local: str | None = None  # a timestamp whose window lies elsewhere in a file that has no time zone

    def bind(self, schema: pa.Schema, file: File) -> tuple[dict[str, pa.Field], dict[str, str]]:
        """The field, or else the partition key, that holds each column in this file."""
        fields = list(leaves(schema))
        names, by_name = Names(field.name for field in fields), {field.name: field for field in fields}
        stored, keyed, categories = {}, {}, declared_categories(schema) if self.inferred else set()
        for column in self.columns:
            key = Names(file.keys).find(column.name, file) if file.keys else None
            name = None if key and column.key else names.find(column.name, file)
            if key in by_name and is_ordered(by_name[key].type):  # only the file's own copy of a key knows its order
                name = key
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
            type_ = self.keys[key].type if name is None and key else column.type_in(stored[column.name])
            self._require_alike(column, type_, (name or key) in categories, file)
        if self.everything is not None:
            for name in names.names:
                if folded(name) not in self.everything and not is_bookkeeping(name):
                    raise AbsentColumnError(name)
        return stored, keyed

    def demands_on(self, column: Column) -> tuple[object, ...]:
        """All that `bind` asks of every file's column."""
        categorical = column.categorical if column.name in self.inferred else None
        zoned = column.zoned if column.name == self.local else None
        return column.name, column.kind, column.key, column.encoding, categorical, zoned

    def _require_alike(self, column: Column, type_: pa.DataType, categorical: bool, file: File) -> None:
        if (kind := kind_of(type_)) == "null":
            return
        name, remedy = column.name, "Rewrite the files so that they agree."
        if kind != column.kind:
            sides = (column.kind, column.type), (str(type_) if kind == "unusable" else kind, printed_type(type_))
            wanted, found = (f"{_ARTICLED.get(own, f'a {own}')} ({printed})" for own, printed in sides)
        elif column.encoding not in (None, encoding_of(type_)):
            wanted, found = column.type, printed_type(type_)
        elif name in self.inferred and categorical != column.categorical:
            wanted, found = ("categorical" if own else "not categorical" for own in (column.categorical, categorical))
            remedy = f"Write C({name}) for a category, or I({name}) for a number."
        elif name == self.local and has_zone(type_) != column.zoned:
            wanted, found = column.type, printed_type(type_)
            remedy = "`window` needs a time zone in all of the files, or in none. Rewrite them so that they agree."
        else:
            return
        raise DataError(f"The column {name!r} is {wanted} in {column.seen_in}, but {found} in {file}. {remedy}")


def printed_type(type_: pa.DataType) -> str:
    return encoding_of(type_) if period_of(type_) else str(value_type(type_))


def has_zone(type_: pa.DataType) -> bool:
    return getattr(value_type(type_), "tz", None) is not None
