"""What the columns are, from as few footers as will tell."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from regpipe.data.columns import (
    AbsentColumnError,
    Column,
    Names,
    folded,
    has_zone,
    is_bookkeeping,
    leaves,
    printed_type,
)
from regpipe.data.extensions import encoding_of, meant_type, period_of
from regpipe.data.files import File, for_each
from regpipe.data.keys import Key, require_whole
from regpipe.data.parquet import schema_and_rows
from regpipe.data.types import declared_categories, kind_of, value_type
from regpipe.errors import DataError, suggestion


class Survey:
    """The columns as the first file with rows has them."""

    def __init__(self, files: Sequence[File], keys: dict[str, Key]) -> None:
        self.files, self.keys = files, keys
        self.first, (self.schema, self.rows) = files[0], schema_and_rows(files[0])
        for file in files[1:] if not self.rows else ():
            self.first, (self.schema, self.rows) = file, schema_and_rows(file)
            if self.rows:
                break
        self._fields = {field.name: field for field in leaves(self.schema)}
        self._names, self._key_names = Names(field.name for field in leaves(self.schema)), Names(keys)
        self._categories = declared_categories(self.schema)

    def all_names(self) -> list[str]:
        stored = [name for name in self._fields if not is_bookkeeping(name)]
        return stored + [key for key in self.keys if self._names.find(key, self.first) is None]

    def resolve(self, name: str) -> str | None:
        """The data's own spelling of a name."""
        stored = self._names.find(name, self.first)
        return self._key_names.find(name, "The folders' names") if stored is None else stored

    def key_of(self, name: str) -> str | None:
        """The partition key that gives a column. A copy in the files wins only where it is of another kind."""
        key, stored = self._key_names.find(name, "The folders' names"), self._names.find(name, self.first)
        if key is None or stored is None:
            return key
        return key if kind_of(meant_type(self._fields[stored])) == kind_of(self.keys[key].type) else None

    def columns(self, names: Iterable[str]) -> dict[str, Column]:
        return {name: self._column(name) for name in names}

    def require(self, name: str) -> str:
        if (found := self.resolve(name)) is None:
            if inner := [field for field in self._fields if folded(field).startswith(folded(name) + ".")]:
                raise DataError(f"The column {name!r} is a struct. Name one of its fields, such as {inner[0]!r}.")
            raise absence(name, self.files)
        return found

    def _column(self, name: str) -> Column:
        stored = self.require(name)
        if key := self.key_of(name):
            require_whole(key, self.keys[key])
            return _described(name, self.keys[key].type, "the folders' names", stored in self._categories, key=key)
        file, type_, categorical = self.first, meant_type(self._fields[stored]), stored in self._categories
        for later in self.files if kind_of(type_) == "null" else ():
            schema, rows = schema_and_rows(later)
            fields = {field.name: field for field in leaves(schema)}
            if rows and (found := Names(fields).find(name, later)) and kind_of(fields[found].type) != "null":
                file, type_, categorical = later, meant_type(fields[found]), found in declared_categories(schema)
                break
        if kind_of(type_) == "unusable":
            raise DataError(f"The column {name!r} in {file} is a {type_}, which is no number or label. Leave it out.")
        return _described(name, type_, file, categorical, has_twin=self._names.has_twin(name), respelt=stored != name)


def _described(name: str, type_: pa.DataType, seen_in: object, categorical: bool, **others: Any) -> Column:
    others |= {
        "zoned": has_zone(type_),
        "encoding": encoding_of(type_),
        "value_type": type_ if period_of(type_) else value_type(type_),
    }
    return Column(name, kind_of(type_), printed_type(type_), str(seen_in), categorical, **others)


def absence(name: str, files: Sequence[File]) -> DataError:
    """Read every footer, to say which files lack a column."""

    def names_in(file: File) -> list[str] | None:
        schema, rows = schema_and_rows(file)
        return [*(field.name for field in leaves(schema)), *file.keys] if rows else None

    spellings: dict[str, None] = {}
    found = [(file, names) for file, names in zip(files, for_each(names_in, files)) if names is not None]
    for _, names in found:
        spellings.update(dict.fromkeys(names))
    alike = {other for other in spellings if folded(other) == folded(name)}
    if not alike:
        return DataError(f"There is no column {name!r} in the data. {suggestion(name, spellings)}")
    lacking = [file for file, names in found if alike.isdisjoint(names)] or [file for file, n in found if name not in n]
    return AbsentColumnError(
        f"The column {name!r} is absent from {len(lacking):,} of {len(found):,} files; the first is "
        f"{(lacking or files)[0]}. Leave it out of the formula, or those files out of `data`."
    )
