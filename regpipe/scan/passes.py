"""One pass over the data: the work for each shard, and the graph that does it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dask.task_spec import TaskRef

from regpipe.data.columns import AbsentColumnError
from regpipe.data.files import require_unchanged
from regpipe.data.parquet import MANY_COLUMNS
from regpipe.data.survey import absence
from regpipe.errors import DataError, TransientError
from regpipe.maths.equations.preconditioner import Preconditioner
from regpipe.plan.design import Design
from regpipe.plan.plan import Plan
from regpipe.plan.reuse import Reuse, Stored, Unread
from regpipe.plan.shards import PartitionRange, digest
from regpipe.scan import tasks
from regpipe.scan.graph import Graph
from regpipe.scan.harvest import Harvest, Sums, combine
from regpipe.scan.progress import tracking
from regpipe.scan.rows import RowMaker
from regpipe.scan.runners import Runner
from regpipe.scan.splits import Cutter, Piece
from regpipe.scan.summing import FirstPass, Summarise, Summer
from regpipe.scan.tasks import Recipe, Work
from regpipe.store import codec

_BATCH_VALUES = 3 * 2**20
# With many groups or levels each batch's statistic is large, so there should be few of them.
_GROUPED_BATCH_VALUES = 2**23
_BUNDLES_A_TASK = 64


@dataclass(frozen=True)
class Pass:
    harvest: Harvest
    total: Sums
    files_read: int
    keys: frozenset[str]  # of the shards on the cache


def first_pass(plan: Plan, runner: Runner, preconditioner: Preconditioner | None) -> Pass:
    previous = plan.previous
    if previous and not plan.design.layout.pooled:
        previous = replace(previous, added=frozenset())  # such a model has no `previous` regret to feed
    scan_id = digest(plan.scan_id, preconditioner and codec.encode(preconditioner))
    reuse = Reuse(scan_id, plan.cache.keys() if plan.cache else set(), previous)
    splits = [reuse.split(shard) for shard in plan.shards]
    cutter = Cutter([file for split in splits for own in split if isinstance(own, Unread) for file in own.files])
    keys = [reuse.key(shard) if plan.cache else None for shard in plan.shards]
    works = []
    for shard, split, key in zip(plan.shards, splits, keys):
        items = [
            i for own in split for i in ([own] if isinstance(own, Stored) else cutter.pieces(own.files, own.added))
        ]
        works.append(Work(shard.extent, items, None if isinstance(split[0], Stored) and split[0].key == key else key))
    maker = replace(_row_maker(plan, preconditioner), unused_labels=_text_clusters(plan.design))
    extra = preconditioner.count if preconditioner else 0
    summer = Summer(maker, preconditioner, FirstPass(plan.design, plan.row_folds, extra), _batch_rows(plan, extra))
    harvest, total = _compute(plan, runner, "Refining" if preconditioner else "Scanning", summer, works, cutter)
    return Pass(harvest, total, len(cutter.files) + harvest.files_reread, frozenset(filter(None, keys)))


def second_pass(plan: Plan, runner: Runner, preconditioner: Preconditioner | None, summarise: Summarise) -> Sums:
    """Of all the files, since its statistics depend on the coefficients."""
    cutter = Cutter(plan.files)
    work = Work(PartitionRange("", "", 1), list(cutter.pieces(cutter.files)))
    rows = _batch_rows(plan, preconditioner.count if preconditioner else 0) // 2  # it copies every column
    summer = Summer(_row_maker(plan, preconditioner), preconditioner, summarise, rows)
    return _compute(plan, runner, "Standard errors", summer, [work], cutter)[1]


def _row_maker(plan: Plan, preconditioner: Preconditioner | None) -> RowMaker:
    refuse_missing, exact = plan.job.missing == "error", preconditioner is not None
    return RowMaker(plan.design, plan.condition, refuse_missing, plan.row_folds, exact=exact)


def _text_clusters(design: Design) -> frozenset[str]:
    """The first pass need not sort a million names that only the second will group by."""
    grouped = {*design.layout.factors, *design.layout.by, *design.layout.absorbed}
    return frozenset(c.name for c in design.columns if c.kind == "text" and c.name in set(design.cluster) - grouped)


def _compute(
    plan: Plan, runner: Runner, label: str, summer: Summer, works: list[Work], cutter: Cutter
) -> tuple[Harvest, Sums]:
    with tracking(label, sum(file.size for file in cutter.files)) as progress:
        graph = Graph()
        recipe = graph.share(Recipe(plan.selection, summer, plan.cache, runner.threads, progress))
        result = graph.add(tasks.total, graph.reduce(combine, list(_add_tasks(graph, recipe, works, cutter.target))))
        try:
            harvest, total = runner.compute(graph, result.key, progress)
        except (DataError, TransientError) as error:
            require_unchanged(cutter.files)  # a file caught half rewritten looks damaged
            if isinstance(error, AbsentColumnError):
                raise absence(str(error), plan.files) from None
            raise
    require_unchanged(plan.files if harvest.files_reread else cutter.files)
    return harvest, total


def _add_tasks(graph: Graph, recipe: TaskRef, works: list[Work], target: float) -> Iterator[TaskRef]:
    """A large shard gets a task for each piece, and small ones share a task."""

    def reading(own: list[Work]) -> TaskRef:
        size = sum(item.size for work in own for item in work.items if isinstance(item, Piece))
        return graph.add(tasks.read, recipe, own, reads=size)

    small: list[Work] = []
    load = 0.0
    for work in works:
        cost = sum(item.cost for item in work.items if isinstance(item, Piece))
        large = cost > target and len(work.items) > 1
        if small and (large or load + cost > target or len(small) >= _BUNDLES_A_TASK):
            yield reading(small)
            small, load = [], 0.0
        if large:
            whole = graph.reduce(combine, [reading([replace(work, items=[item], key=None)]) for item in work.items])
            yield graph.add(tasks.store, recipe, work.key, whole) if work.key else whole
        else:
            small.append(work)
            load += cost
    if small:
        yield reading(small)


def _batch_rows(plan: Plan, extra_columns: int) -> int:
    design = plan.design
    values = _BATCH_VALUES if design.layout.pooled and not design.cluster else _GROUPED_BATCH_VALUES
    columns = max(len(plan.selection.columns), design.layout.columns, 8) + len(design.layout.factors) + extra_columns
    rows = values // columns
    if columns > MANY_COLUMNS:  # their page buffers take most of the memory, but Python's work for each must stay small
        rows = max(rows // 4, min(2**14, 2**24 // columns))
    return rows
