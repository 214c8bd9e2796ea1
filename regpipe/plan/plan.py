"""The plan of a run."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

from regpipe.data.columns import Selection, folded
from regpipe.data.files import File, add_etags
from regpipe.data.location import Location
from regpipe.data.source import Source, find_source
from regpipe.formula.design import Design
from regpipe.formula.resolve import make_design
from regpipe.formula.syntax import Formula, parse
from regpipe.maths.equations.preconditioner import Preconditioner
from regpipe.maths.statistic import Grouping
from regpipe.options import Job
from regpipe.plan.history import Previous, find_previous
from regpipe.plan.identity import model_id_of, new_run_id
from regpipe.plan.known import Known, read_known
from regpipe.plan.scope import Period, Scope, find_scope, period_of
from regpipe.plan.shards import PartitionRange, Shard, digest, make_shards
from regpipe.store.archive import Archive
from regpipe.store.cache import StatisticsCache
from regpipe.tuning import DEFAULT_TUNING, Tuning
from regpipe.version import VERSION
from regpipe.where.condition import Condition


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
    shards: list[Shard]
    partitions: list[PartitionRange]
    second_moment: Known | None
    truth: Known | None
    archive: Archive | None
    previous: Previous | None
    rows_per_byte: float  # in the first file
    tuning: Tuning
    preconditioner: Preconditioner | None = None  # the one that an earlier run needed

    @property
    def files(self) -> list[File]:
        return [file for shard in self.shards for file in shard.files]

    @property
    def cache(self) -> StatisticsCache | None:
        """Where statistics are kept between runs."""
        return self.archive.cache if self.archive and self.source.shared else None

    @cached_property
    def scan_id(self) -> bytes:
        """Changes with everything that a file's statistics depend on, other than the file."""
        job, design = self.job, self.design
        columns = [self.selection.demands_on(column) for column in self.selection.columns]
        keys = [(name, str(key.type)) for name, key in self.selection.keys.items()]
        dot = sorted(self.selection.everything or ())
        shape = (design.layout, design.numerics, design.weights, design.cluster, columns, keys, dot)
        return digest(VERSION, shape, job.where, job.missing, job.date_column)

    @property
    def preconditioner_key(self) -> str:
        return f"{self.scan_id.hex()}.basis"

    def is_worth_compiling(self, groupings: Iterable[Grouping], size: float) -> bool:
        """Whether the compiled loop repays loading numba, in a pass that reads `size` bytes."""
        additions_per_row = sum(grouping.sums for grouping in groupings if grouping.factors)
        return size * self.rows_per_byte * additions_per_row >= self.tuning.worth_compiling


def plan(job: Job, archive: Archive | None, source: Source | None = None, tuning: Tuning = DEFAULT_TUNING) -> Plan:
    now = datetime.now(UTC)
    period, formula, where = period_of(job, now), parse(job.formula), _parse_where(job.where)
    source = source or find_source(job.data, Location.parse(job.out) if job.out else None)
    scope = find_scope(job, period, source, where, reusable=archive is not None and source.shared)
    design = make_design(job, formula, scope.survey)
    if archive:
        add_etags(scope.files)
    shards, partitions = make_shards(scope.files, design.layout, tuning)
    second_moment, truth = read_known("second_moment", job.second_moment), read_known("truth", job.truth)
    run_id, model_id = new_run_id(period.as_of, now), model_id_of(job, second_moment)
    previous = None
    if archive:
        comparable = shards if source.shared else []
        previous = find_previous(archive, run_id, model_id, comparable, _passed_over(job, source, scope))
    planned = Plan(
        job=job,
        run_id=run_id,
        run_time=now,
        period=period,
        model_id=model_id,
        source=source,
        design=design,
        selection=_selection(design, formula, scope, job.date_column if period.is_off_utc else None),
        condition=scope.condition,
        shards=shards,
        partitions=partitions,
        second_moment=second_moment,
        truth=truth,
        archive=archive,
        previous=previous,
        rows_per_byte=scope.survey.rows / max(scope.survey.first.size, 1),
        tuning=tuning,
    )
    earlier = planned.cache.get(planned.preconditioner_key, Preconditioner) if planned.cache else None
    return replace(planned, preconditioner=earlier)


def _passed_over(job: Job, source: Source, scope: Scope) -> list[File]:
    """The files that a window has left behind, which must not be taken for lost."""
    kept = {file.path for file in scope.files}
    skipped = [file for file in source.files if file.path not in kept] if job.window else []
    add_etags(skipped)
    return skipped


def _parse_where(text: str | None) -> Condition | None:
    if not (text and text.strip()):
        return None
    from regpipe.where.sql import parse

    return parse(text)


def _selection(design: Design, formula: Formula, scope: Scope, local: str | None) -> Selection:
    condition, survey = scope.condition, scope.survey
    columns = {column.name: column for column in design.columns}
    columns |= survey.columns(name for name in (condition.columns() if condition else ()) if name not in columns)
    used = {folded(name) for name in columns}
    keys = {name: key for name, key in survey.keys.items() if folded(name) in used}
    everything = frozenset(map(folded, survey.all_names())) if formula.has_dot else None
    return Selection(tuple(columns.values()), keys, everything, design.inferred_columns, local)
