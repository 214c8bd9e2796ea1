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


def _pickled(run: Run) -> tuple[Any, ...]:
    """A pickle holds the tables and the model, and neither the sums that they come from nor a path to `out`."""
    return HeldRun, (run.run_id, {name: run.table(name) for name in SCHEMAS}, run.fitted)


@dataclass
class HeldRun:
    """What takes long to make and may never be read stays a `partial` until it is."""

    run_id: str
    tables: dict[str, pa.Table | partial[pa.Table] | None]
    model: FittedModel | partial[FittedModel]

    __reduce__ = _pickled

    def table(self, name: str) -> pa.Table:
        if isinstance(table := self.tables[name], partial):
            table = self.tables[name] = table()
        return table

    @property
    def fitted(self) -> FittedModel:
        if isinstance(model := self.model, partial):
            model = self.model = model()
        return model


@dataclass(frozen=True)
class StoredRun:
    """Each file is read when it is first needed."""

    archive: Archive
    run_id: str
    tables: dict[str, pa.Table | None] = field(default_factory=dict)

    __reduce__ = _pickled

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
