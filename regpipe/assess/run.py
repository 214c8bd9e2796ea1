"""A run's tables and model, whether just computed or stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from regpipe.errors import DataError
from regpipe.solve.saved import SavedModel, read_model
from regpipe.store.archive import Archive


@dataclass(frozen=True)
class Run:
    run_id: str
    table: Callable[[str], pa.Table]  # None for a table that the run does not have
    saved: Callable[[], SavedModel]


def stored_run(archive: Archive, run_id: str) -> Run:
    def table(name: str) -> pa.Table | None:
        found = archive.table(run_id, name)
        if found is None and name in ("coefficients", "regret", "directions", "summary"):
            raise DataError(f"{archive.table_file(run_id, name)} has been removed. Restore it, or fit again.")
        return found

    def saved() -> SavedModel:
        if not (found := read_model(archive, run_id)):
            raise DataError(f"The model {archive.model_file(run_id)} is missing or damaged. Fit again to rebuild it.")
        return found

    return Run(run_id, cache(table), cache(saved))
