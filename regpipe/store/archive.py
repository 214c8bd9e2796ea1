"""The runs under `out`. A run exists once its `summary` file does."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from regpipe.data.files import STATE_FOLDER
from regpipe.data.location import Location, explained
from regpipe.errors import DataError, JobError, RegpipeError
from regpipe.store import codec, schema, writing
from regpipe.store.cache import StatisticsCache
from regpipe.store.models import FittedModel, decode_model, encode_model
from regpipe.store.tables import SCHEMAS, conformed, parquet_bytes

REPORT = "report.html"

_RUN_FILE = re.compile(r"(\d{8}T\d{6}Z-[0-9a-f]{18})\.(parquet|model)")

log = logging.getLogger("regpipe")


@dataclass(frozen=True)
class Archive:
    root: Location

    @property
    def cache(self) -> StatisticsCache:
        return StatisticsCache(self._state / "statistics", self._scratch)

    @property
    def _state(self) -> Location:
        return self.root / STATE_FOLDER

    @property
    def _scratch(self) -> Location:
        return self._state / "tmp"

    @property
    def _format_file(self) -> Location:
        return self._state / "format.json"

    def runs(self) -> list[str]:
        """The committed runs, newest first."""
        found = (_RUN_FILE.fullmatch(entry.base_name) for entry in (self.root / "summary").entries())
        return sorted((match[1] for match in found if match), reverse=True)

    def runs_of(self, model_id: str, before: str) -> Iterator[str]:
        return (run for run in self.runs() if run < before and self._summary_value(run, "model_id") == model_id)

    def table(self, run_id: str, name: str, columns: list[str] | None = None) -> pa.Table | None:
        stored = self._stored_table(run_id, name, columns)
        return None if stored is None else conformed(stored, name, columns)

    def _stored_table(self, run_id: str, name: str, columns: list[str] | None = None) -> pa.Table | None:
        place = self.table_file(run_id, name)
        if (data := place.read()) is None:
            return None
        try:
            file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
            table = file.read(columns and ["run_id", *columns], use_threads=False)
        except (pa.ArrowException, OSError) as error:
            fault = str(error)
        else:
            if "run_id" in table.column_names:
                return table
            fault = "It is not one of regpipe's tables."
        raise DataError(f"{place} is damaged: {fault} Restore it, or remove the run's summary file.")

    def readable_table(self, run_id: str, name: str, columns: list[str] | None = None) -> pa.Table | None:
        """For history, which a new run can do without."""
        try:
            if (table := self.table(run_id, name, columns)) is None:
                log.warning("Skipping part of the history: %s has been removed.", self.table_file(run_id, name))
        except DataError as error:
            log.warning("Skipping part of the history: %s", error)
            return None
        return table

    def table_file(self, run_id: str, name: str) -> Location:
        return self.root / name / f"{run_id}.parquet"

    def model_file(self, run_id: str) -> Location:
        return self._state / "models" / f"{run_id}.model"

    def model(self, run_id: str) -> FittedModel | None:
        return decode_model(self.model_file(run_id).read(), self.model_file(run_id))

    def commit(self, run_id: str, tables: Mapping[str, pa.Table], model: FittedModel) -> None:
        """An error means that the run was not there when last looked for."""
        files = {name: (self.table_file(run_id, name), parquet_bytes(table)) for name, table in tables.items()}
        summary, data = files.pop("summary")
        parts = [(self.model_file(run_id), encode_model(model)), *files.values()]
        may_land = False
        try:
            writing.write_all(parts, self._scratch)
            may_land = not summary.is_local  # an upload that reports failure may, and must then find the rest
            writing.write(summary, data, self._scratch)
        except BaseException as error:
            with contextlib.suppress(RegpipeError):
                if not summary.info().is_file:
                    for place, _ in () if may_land else parts:
                        writing.remove(place)
                elif isinstance(error, RegpipeError):
                    log.warning("Run %s is published, in spite of this: %s", run_id, error)
                    return
            raise

    def replace_latest(self, run_id: str, report: str) -> None:
        latest = self.root / "latest"
        copies = [(latest / f"{name}.parquet", self.table_file(run_id, name).read()) for name in SCHEMAS]
        present = [(place, data) for place, data in copies if data is not None]
        writing.write_all([*present, (latest / REPORT, report.encode())], self._scratch)
        for place, data in copies:
            if data is None:
                writing.remove(place)

    def check_format(self) -> bool:
        """Refuse state from a newer release, and say whether this release's format is on record."""
        try:
            version = msgspec.json.decode(self._format_file.read() or b"", type=schema.Format).format
        except msgspec.DecodeError:
            return False
        codec.require_readable(version, self.root)
        return version == schema.FORMAT

    def migrate(self) -> None:
        """Give the history today's columns, so that each folder stays one table.

        Each file is replaced whole and the format is recorded last, so the next run finishes what a kill left undone.
        """
        for run_id, name in product(self.runs(), SCHEMAS):
            try:
                old = self._stored_table(run_id, name)
            except DataError as error:
                log.warning("Leaving part of the history in its old format: %s", error)
                continue
            if old is not None and (new := conformed(old, name)) is not old:
                writing.write(self.table_file(run_id, name), parquet_bytes(new), self._scratch)
        writing.write(self._format_file, msgspec.json.encode(schema.Format(schema.FORMAT)), self._scratch)

    def claim(self, job: str) -> None:
        owners = (self._summary_value(run, "job") for run in self.runs())
        if (owner := next(filter(None, owners), job)) != job:
            raise JobError(
                f"{self.root} belongs to the job {owner!r}, and this is {job!r}. Use another `out`, or that `name`."
            )

    def remove_leftovers(self) -> None:
        """Remove what a crashed run left: only files that regpipe named, and that no live writer owns."""
        folders = [*(self.root / name for name in SCHEMAS if name != "summary"), self._state / "models", self._scratch]
        entries = [(folder, entry) for folder in folders for entry in folder.entries()]
        committed = set(self.runs())
        for folder, entry in entries:
            match = _RUN_FILE.fullmatch(entry.base_name)
            temporary = folder == self._scratch and re.fullmatch(writing.TEMPORARY, entry.base_name)
            if (temporary or (match and match[1] not in committed)) and writing.is_abandoned(folder, entry):
                writing.remove(folder / entry.base_name)

    @contextlib.contextmanager
    def writing_as(self, job: str) -> Iterator[Archive]:
        on_record = self.check_format()
        with writing.locked(self._state):
            self.claim(job)
            if self.root.is_local:
                with explained("create", self._scratch):
                    os.makedirs(self._scratch.path, exist_ok=True)
            self.remove_leftovers()
            if not on_record:
                self.migrate()
            yield self

    def _summary_value(self, run_id: str, column: str) -> object:
        summary = self.readable_table(run_id, "summary", [column])
        return summary[column][0].as_py() if summary else None
