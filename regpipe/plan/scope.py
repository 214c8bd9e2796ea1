"""Which rows a job wants, by `where` and `window`, and so which files are worth opening."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from regpipe.data.columns import Column, Names, has_zone, leaves
from regpipe.data.files import File, for_each
from regpipe.data.keys import Key, require_whole
from regpipe.data.parquet import ParquetFile, reading
from regpipe.data.source import Source
from regpipe.data.survey import Survey
from regpipe.data.types import Kind, kind_of
from regpipe.errors import DataError, JobError
from regpipe.options import Job
from regpipe.where.condition import Condition, column, literal, node
from regpipe.where.pruning import group_bounds, outcomes


@dataclass(frozen=True)
class Period:
    """When a run is for, and the midnights that its window starts and ends at."""

    as_of: datetime
    start: datetime | None = None
    end: datetime | None = None

    @property
    def is_off_utc(self) -> bool:
        """Then the window's ends are other numbers for timestamps that have a zone than for local ones."""
        return any(midnight and midnight.utcoffset() for midnight in (self.start, self.end))


def period_of(job: Job, now: datetime) -> Period:
    try:
        zone = UTC if job.timezone == "UTC" else ZoneInfo(job.timezone)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise JobError(f"There is no time zone {job.timezone!r}. Use a name such as 'Europe/Paris'.") from None
    try:
        as_of = datetime.fromisoformat(job.as_of.strip()) if job.as_of else now
        as_of = (as_of.astimezone(zone) if as_of.tzinfo else as_of.replace(tzinfo=zone)).replace(microsecond=0)
        as_of.astimezone(UTC)  # which overflows on the calendar's first and last day
        if not job.window:
            return Period(as_of)
        end = datetime.combine(as_of.date(), time(), zone)
        return Period(as_of, end - timedelta(days=job.window_days), end)
    except ValueError, OverflowError:
        raise JobError(f"`as_of` is {job.as_of!r}. Write it like 2024-01-31 or 2024-01-31T06:00:00+01:00.") from None


@dataclass(frozen=True)
class Scope:
    """The files that may have wanted rows. Others need not have the model's columns, so they are not surveyed."""

    files: list[File]
    survey: Survey
    condition: Condition | None = None

    def narrowed(self, source: Source, kept: list[File], reason: str) -> Scope:
        if not kept:
            count = len(self.files)
            raise DataError(f"There are no rows to fit: {reason} matches none of the {count:,} files. Widen it.")
        return Scope(kept, Survey(kept, source.keys) if len(kept) < len(self.files) else self.survey)


def find_scope(job: Job, period: Period, source: Source, where: Condition | None, reusable: bool) -> Scope:
    scope, conditions = Scope(source.files, Survey(source.files, source.keys)), [where] if where else []
    if where:
        scope = scope.narrowed(source, prune_by_keys(source, scope.files, scope.survey, where), "`where`")
    if job.date_column and period.start and period.end:
        dates = scope.survey.columns([job.date_column])[job.date_column]
        window = window_condition(period, dates)
        reason = f"the window from {period.start.date()} up to {period.end.date()}"
        scope = scope.narrowed(source, prune_by_keys(source, scope.files, scope.survey, window), reason)
        if reusable and not (dates.key and all(dates.key in file.keys for file in scope.files)):
            scope = scope.narrowed(source, clip_to_window(scope.files, dates.name, period), reason)
        # The files that are left may store their dates otherwise than those that the window has passed.
        conditions.append(window_condition(period, scope.survey.columns([dates.name])[dates.name]))
    if not scope.survey.rows:
        raise DataError(f"There are no rows to fit: all {len(scope.files):,} files of {source.description} are empty.")
    return Scope(scope.files, scope.survey, node("and", *conditions) if conditions else None)


def window_condition(period: Period, dates: Column) -> Condition:
    if dates.kind not in ("date", "timestamp", "null"):
        raise DataError(
            f"`date_column` {dates.name!r} is {dates.type} in {dates.seen_in}. It must be a date, a timestamp, or a "
            "partition key written like date=2024-01-31."
        )
    return _within(period, dates.name, dates.kind, dates.zoned)


def _within(period: Period, name: str, kind: Kind, zoned: bool) -> Condition:
    def bound(midnight: datetime | None) -> Condition:
        assert midnight
        if kind != "timestamp":
            return literal(date.fromordinal(midnight.toordinal()))
        return literal((midnight.astimezone(UTC) if zoned else midnight).replace(tzinfo=None))

    own = column(name)
    return node("and", node("not", node("<", own, bound(period.start))), node("<", own, bound(period.end)))


def prune_by_keys(source: Source, files: list[File], survey: Survey, condition: Condition) -> list[File]:
    keys = {name: key for name in condition.columns() if (key := survey.key_of(name))}
    for key in keys.values():
        _require_comparable(key, source.keys[key])
    keyed = [file for file in files if all(key in file.keys for key in keys.values())]
    if not keys or not keyed:
        return files
    values = {name: source.keys[key].values([file.keys[key] for file in keyed]) for name, key in keys.items()}
    possible, _ = outcomes(condition, len(keyed), values, {})
    skipped = {file.path for file, keep in zip(keyed, possible) if not keep}
    return [file for file in files if file.path not in skipped]


def _require_comparable(name: str, key: Key) -> None:
    require_whole(name, key)
    if key.unlike_times:
        raise DataError(
            f"The folders' times in {name!r} cannot be compared: some are no real time, only some have a zone, or they "
            "need both nanoseconds and years outside 1678 to 2262. Rename the folders so that they agree."
        )


def clip_to_window(files: list[File], name: str, period: Period) -> list[File]:
    """For dates that are inside the files: drop those that lie outside, and mark those that the window cuts.

    The statistics of a file that lies wholly inside hold for any window, which is what lets a later run reuse them.
    """

    def clipped(file: File) -> File | None:
        with reading(file):
            parquet = ParquetFile(file)
            indices, groups = parquet.leaf_indices(), range(len(parquet.group_rows))
            found = Names(indices).find(name, file)
            bounds = group_bounds(parquet.metadata, groups, indices[found]) if found else None
            zoned = period.is_off_utc and any(f.name == found and has_zone(f.type) for f in leaves(parquet.schema))
        if bounds and (kind := kind_of(bounds.low.type)) in ("date", "timestamp"):
            inside, outside = outcomes(_within(period, name, kind, zoned), len(groups), {}, {name: bounds})
            if not inside.any() or not outside.any():
                return file if inside.any() else None
        return msgspec.structs.replace(file, cut=f"{period.start}/{period.end}")

    return [file for file in for_each(clipped, files) if file]
