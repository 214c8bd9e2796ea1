"""A run's tables and model, in memory or under `out`. A table that the run does not have is None."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from regpipe.errors import DataError
from regpipe.store.archive import Archive
from regpipe.store.models import FittedModel
from regpipe.store.tables import IN_EVERY_RUN, SCHEMAS

type Run = HeldRun | StoredRun


@dataclass(frozen=True)
class HeldRun:
    run_id: str
    tables: dict[str, pa.Table | partial[pa.Table] | None]
    fitted: FittedModel

    def table(self, name: str) -> pa.Table:
        if isinstance(table := self.tables[name], partial):
            table = self.tables[name] = table()
        return table


@dataclass(frozen=True)
class StoredRun:
    """Each file is read when it is first needed."""

    archive: Archive
    run_id: str
    tables: dict[str, pa.Table | None] = field(default_factory=dict)

    def table(self, name: str) -> pa.Table:
        if name not in self.tables:
            if (found := self.archive.table(self.run_id, name)) is None and name in IN_EVERY_RUN:
                place = self.archive.table_file(self.run_id, name)
                raise DataError(f"{place} has been removed. Restore it, or fit again.")
            self.tables[name] = found
        return self.tables[name]

    @cached_property
    def fitted(self) -> FittedModel:
        if not (found := self.archive.model(self.run_id)):
            place = self.archive.model_file(self.run_id)
            raise DataError(f"The model {place} is missing or damaged. Fit again to rebuild it.")
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the run itself, since `out` may be beyond reach where it is opened."""
        return HeldRun, (self.run_id, {name: self.table(name) for name in SCHEMAS}, self.fitted)
