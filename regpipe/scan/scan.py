"""One pass: any reducer over a plan's files, as a dask graph that reads, caches and merges."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from dask.task_spec import TaskRef

from regpipe.data.columns import AbsentColumnError
from regpipe.data.files import require_unchanged
from regpipe.data.parquet import MANY_COLUMNS
from regpipe.data.survey import absence
from regpipe.errors import DataError, TransientError
from regpipe.maths.reduction.reducer import Reducer
from regpipe.maths.reduction.slices import Sized, Slices
from regpipe.plan.plan import Plan
from regpipe.plan.reuse import Cached, Reuse, Unread
from regpipe.plan.shards import Shard, digest
from regpipe.scan.graph import Graph
from regpipe.scan.progress import tracking
from regpipe.scan.reducing import BatchReducer
from regpipe.scan.rows import RowMaker
from regpipe.scan.runners import Runner
from regpipe.scan.splits import Split, Splitter
from regpipe.scan.tasks import Scanner, ShardRead, join
from regpipe.store import codec

_SHARDS_A_TASK = 64


@dataclass(frozen=True)
class Usage:
    """What some passes took."""

    passes: int = 0
    files_read: int = 0
    # What the next run will look for, by the kind of pass, since a refined pass supersedes the one before it.
    cache_keys: dict[object, frozenset[str]] = field(default_factory=dict)

    def __add__(self, other: Usage) -> Usage:
        files_read = max(self.files_read, other.files_read)
        return Usage(self.passes + other.passes, files_read, self.cache_keys | other.cache_keys)


def scan[State: Sized](plan: Plan, reducer: Reducer[State], runner: Runner) -> tuple[Slices[State], Usage]:
    runner.require_within_reach(plan.shards[0].files[0].location, *([plan.cache.scratch] if plan.cache else []))
    if plan.cache and reducer.key and reducer.preconditioner not in (None, plan.preconditioner):
        plan.cache.put(plan.preconditioner_key, reducer.preconditioner)  # the next run needs it to use these states
    reads, splitter, keys = _plan_reads(plan, reducer)
    size = sum(file.size for file in splitter.files)
    batches = BatchReducer(reducer, _row_maker(plan, reducer, size), _batch_rows(plan, reducer))
    with tracking(reducer.name, size) as progress:
        graph = Graph()
        scanner = graph.share(Scanner(batches, plan.selection, plan.cache, plan.tuning, runner.threads, progress))
        result = graph.reduce(join, list(_add_tasks(graph, scanner, reads, splitter.target)))
        try:
            scanned = runner.compute(graph, result.key, progress)
        except (DataError, TransientError) as error:
            require_unchanged(splitter.files)  # a file caught half rewritten looks damaged
            if isinstance(error, AbsentColumnError):
                raise absence(str(error), plan.files) from None
            raise
    require_unchanged(plan.files if scanned.files_reread else splitter.files)
    return scanned.slices, Usage(1, len(splitter.files) + scanned.files_reread, {(type(reducer), reducer.folds): keys})


def _plan_reads(plan: Plan, reducer: Reducer[Any]) -> tuple[list[ShardRead], Splitter, frozenset[str]]:
    """How to get each shard's states; the splitter of the files that must be read; and the shards' cache keys."""
    shards, cache, previous = plan.shards, plan.cache, plan.previous
    if not reducer.key:
        shards, cache, previous = [Shard(0, plan.files, [])], None, None
    elif previous and not plan.design.layout.pooled:
        previous = replace(previous, added=frozenset())  # such a model has no `previous` regret to feed
    pass_id = digest(plan.scan_id, type(reducer).__name__, reducer.folds, codec.encode(reducer.key))
    reuse = Reuse(pass_id, cache.keys() if cache else set(), previous)
    divided = [reuse.divide(shard) for shard in shards]
    unread = [file for parts in divided for part in parts if isinstance(part, Unread) for file in part.files]
    splitter, reads = Splitter(unread, plan.tuning.smallest_split), []
    keys = [reuse.key(shard) if cache else None for shard in shards]
    for shard, own, key in zip(shards, divided, keys):
        parts: list[Split | Cached] = []
        for part in own:
            parts += [part] if isinstance(part, Cached) else splitter.splits(part.files, part.added)
        is_cached = isinstance(own[0], Cached) and own[0].key == key
        reads.append(ShardRead(shard.partition, parts, None if is_cached else key))
    return reads, splitter, frozenset(filter(None, keys))


def _add_tasks(graph: Graph, scanner: TaskRef, shards: list[ShardRead], target: float) -> Iterator[TaskRef]:
    """A large shard gets a task for each split, and small ones share a task."""

    def reading(own: list[ShardRead]) -> TaskRef:
        size = sum(part.size for shard in own for part in shard.parts if isinstance(part, Split))
        return graph.add(Scanner.read, scanner, own, reads=size)

    small: list[ShardRead] = []
    load = 0.0
    for shard in shards:
        cost = sum(part.cost for part in shard.parts if isinstance(part, Split))
        large = cost > target and len(shard.parts) > 1
        if small and (large or load + cost > target or len(small) >= _SHARDS_A_TASK):
            yield reading(small)
            small, load = [], 0.0
        if large:
            whole = graph.reduce(join, [reading([ShardRead(shard.partition, [part])]) for part in shard.parts])
            yield graph.add(Scanner.store, scanner, shard.key, whole) if shard.key else whole
        else:
            small.append(shard)
            load += cost
    if small:
        yield reading(small)


def _row_maker(plan: Plan, reducer: Reducer[Any], size: float) -> RowMaker:
    design, layout = plan.design, plan.design.layout
    grouped = {factor for grouping in reducer.groupings for factor in grouping.factors}
    idle = set(design.cluster) - {*grouped, *layout.factors, *layout.by, *layout.absorbed}
    return RowMaker(
        design,
        plan.condition,
        refuse_missing=plan.job.missing == "error",
        folds=reducer.folds,
        # A pass need not sort a million names that only a later one will group by.
        unused_labels=frozenset(own.name for own in design.columns if own.kind == "text" and own.name in idle),
        exact=reducer.preconditioner is not None,
        compiled=plan.is_worth_compiling(reducer.groupings, size),
    )


def _batch_rows(plan: Plan, reducer: Reducer[Any]) -> int:
    layout, tuning = plan.design.layout, plan.tuning
    values = tuning.batch_values if layout.pooled and not plan.design.cluster else tuning.grouped_batch_values
    residuals = reducer.preconditioner.count if reducer.preconditioner else 0
    columns = max(len(plan.selection.columns), layout.columns, 8) + len(layout.factors) + residuals
    rows = values // columns
    if columns > MANY_COLUMNS:  # their page buffers take most of the memory, but Python's work for each must stay small
        rows = max(rows // 4, min(2**14, 2**24 // columns))
    return rows // max(reducer.copies, 1)
