"""The plan of a run."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from regpipe.data.columns import Selection, folded
from regpipe.data.files import File, add_etags
from regpipe.data.location import Location
from regpipe.data.source import Source, find_source
from regpipe.data.survey import Survey
from regpipe.errors import DataError
from regpipe.formula.syntax import Formula, parse
from regpipe.maths.estimators.penalised import FOLDS
from regpipe.options import Job
from regpipe.plan.bundles import Bundle, digest, make_bundles
from regpipe.plan.design import Design, make_design
from regpipe.plan.history import Previous, find_previous
from regpipe.plan.known import Known, read_known
from regpipe.plan.selection import Period, clip_to_window, period_of, prune_by_keys, window_condition
from regpipe.store.archive import Archive
from regpipe.store.shelf import Shelf
from regpipe.version import VERSION
from regpipe.where.condition import Condition, node


@dataclass(frozen=True)
class Plan:
    job: Job
    run_id: str
    run_time: datetime
    period: Period
    model_id: str
    source: Source
    design: Design
    selection: Selection
    condition: Condition | None
    bundles: list[Bundle]
    second_moment: Known | None
    truth: Known | None
    archive: Archive | None
    previous: Previous | None
    row_folds: int  # 1, unless cross-validation goes by rows

    @property
    def files(self) -> list[File]:
        return [file for bundle in self.bundles for file in bundle.files]

    @property
    def shelf(self) -> Shelf | None:
        """Where statistics are kept between runs."""
        return self.archive.shelf if self.archive and self.source.shared else None

    @property
    def scan_id(self) -> bytes:
        """Changes with everything that a file's statistics depend on, other than the file."""
        job, design = self.job, self.design
        columns = [(column.name, column.kind, column.key) for column in self.selection.columns]
        keys = [(name, str(key.type)) for name, key in self.selection.keys.items()]
        dot = sorted(self.selection.everything or ())
        shape = (design.layout, design.numerics, design.weights, design.cluster, columns, keys, dot)
        return digest(VERSION, shape, job.where, job.missing, job.date_column, self.row_folds)


def plan(job: Job, archive: Archive | None, source: Source | None = None) -> Plan:
    now = datetime.now(UTC)
    period, formula, where = period_of(job, now), parse(job.formula), _parse_where(job.where)
    source = source or find_source(job.data, Location.parse(job.out) if job.out else None)
    files, survey, condition = _select(job, period, source, where, reusable=archive is not None and source.shared)
    design = make_design(job, formula, survey)
    if archive:
        add_etags(files)
    bundles = make_bundles(files, design.layout)
    second_moment, truth = read_known("second_moment", job.second_moment), read_known("truth", job.truth)
    run_id, model_id = _run_id(period.as_of, now), _model_id(job, second_moment)
    previous = None
    if archive:
        kept = {file.path for file in files}
        skipped = [file for file in source.files if file.path not in kept] if job.window else []
        add_etags(skipped)
        previous = find_previous(archive, run_id, model_id, bundles if source.shared else [], skipped)
    selection = _selection(design, formula, condition, survey)
    return Plan(
        job,
        run_id,
        now,
        period,
        model_id,
        source,
        design,
        selection,
        condition,
        bundles,
        second_moment,
        truth,
        archive,
        previous,
        _row_folds(job, bundles),
    )


def _row_folds(job: Job, bundles: list[Bundle]) -> int:
    """Cross-validation goes by rows where there are too few partitions to go by."""
    few = len({bundle.extent.first for bundle in bundles}) < FOLDS
    return FOLDS if job.cross_validates and few else 1


def _parse_where(text: str | None) -> Condition | None:
    if not (text and text.strip()):
        return None
    from regpipe.where.sql import parse

    return parse(text)


def _select(
    job: Job, period: Period, source: Source, where: Condition | None, reusable: bool
) -> tuple[list[File], Survey, Condition | None]:
    """Files that are passed over need not have the model's columns, so the survey is of those that remain."""
    files, conditions = source.files, [where] if where else []
    survey = Survey(files, source.keys)

    def keep(kept: list[File], reason: str) -> None:
        nonlocal files, survey
        if not kept:
            raise DataError(f"There are no rows to fit: {reason} matches none of the {len(files):,} files. Widen it.")
        if len(kept) < len(files):
            survey = Survey(kept, source.keys)
        files = kept

    if where:
        keep(prune_by_keys(source, files, survey, where), "`where`")
    if job.date_column and period.start and period.end:
        dates = survey.columns([job.date_column])[job.date_column]
        conditions.append(window := window_condition(period, dates))
        reason = f"the window from {period.start.date()} up to {period.end.date()}"
        keep(prune_by_keys(source, files, survey, window), reason)
        if reusable and not (dates.key and all(dates.key in file.keys for file in files)):
            keep(clip_to_window(files, dates.name, window), reason)
    if not survey.rows:
        raise DataError(f"There are no rows to fit: all {len(files):,} files of {source.description} are empty.")
    return files, survey, node("and", *conditions) if conditions else None


def _selection(design: Design, formula: Formula, condition: Condition | None, survey: Survey) -> Selection:
    columns = {column.name: column for column in design.columns}
    columns |= survey.columns(name for name in (condition.columns() if condition else ()) if name not in columns)
    used = {folded(name) for name in columns}
    keys = {name: key for name, key in survey.keys.items() if folded(name) in used}
    everything = frozenset(map(folded, survey.all_names())) if formula.has_dot else None
    return Selection(tuple(columns.values()), keys, everything)


def _run_id(as_of: datetime, now: datetime) -> str:
    """Sorts by `as_of` and then by the time of the run, so that the greatest is the newest."""
    stamp = as_of.astimezone(UTC)
    return f"{stamp.year:04}{stamp:%m%dT%H%M%SZ}-{round(now.timestamp() * 1e6):014x}{secrets.token_hex(2)}"


def _model_id(job: Job, second_moment: Known | None) -> str:
    """Unset options do not count, so that a later release can add one. Nor do spaces outside backticks."""
    options = job.with_role("model")
    options["formula"] = "".join(
        part if index % 2 else "".join(part.split()) for index, part in enumerate(job.formula.split("`"))
    )
    options["second_moment"] = second_moment and (second_moment.terms, second_moment.second_moment.tobytes())
    options["window"] = job.window and job.window_days
    defaults = {"vcov": "iid", "penalty": "cv", "l1_ratio": 0.5, "missing": "drop", "estimator": "ols"}
    return digest(
        sorted((name, value) for name, value in options.items() if value not in (None, [], defaults.get(name)))
    ).hex()
