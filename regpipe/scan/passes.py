"""One pass over the data: which statistics to reuse, which files to read, and the graph that does it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from dask.task_spec import TaskRef

from regpipe.data.columns import AbsentColumnError
from regpipe.data.files import File, for_each, has_changed
from regpipe.data.survey import absence
from regpipe.errors import DataChangedError, DataError, TransientError
from regpipe.maths.basis import Basis
from regpipe.maths.rows import Rows
from regpipe.maths.statistic import gram_groupings
from regpipe.plan.bundles import Bundle, Extent, digest
from regpipe.plan.plan import Plan
from regpipe.scan import tasks
from regpipe.scan.graph import Graph
from regpipe.scan.harvest import Harvest, Sums, combine
from regpipe.scan.pieces import Cutter, Piece
from regpipe.scan.progress import metered
from regpipe.scan.rows import RowMaker
from regpipe.scan.runners import Runner
from regpipe.scan.tasks import FirstPass, Recipe, Stored, Work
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
    keys: frozenset[str]  # of the bundles on the shelf


def first_pass(plan: Plan, runner: Runner, basis: Basis | None) -> Pass:
    layout = plan.design.layout
    prefix = digest(plan.scan_id, basis and codec.encode(basis))
    stored = plan.shelf.keys() if plan.shelf else set()
    runs = [list(_runs(plan, bundle, prefix, stored)) for bundle in plan.bundles]
    unread = [file for own in runs for run in own if not run.key for file in run.files]
    cutter, works, keys = Cutter(unread), [], []
    for bundle, own in zip(plan.bundles, runs):
        key = _key(prefix, bundle.files, bundle.digests) if plan.shelf and (len(own) > 1 or not own[0].key) else None
        items = [item for run in own for item in ([run] if run.key else cutter.pieces(run.files, run.added))]
        works.append(Work(bundle.extent, items, key))
        keys.append(key or own[0].key)
    summarise = FirstPass(layout, gram_groupings(layout), plan.row_folds)
    harvest, total = _run(plan, runner, "Refining" if basis else "Scanning", basis, summarise, works, cutter, unread)
    return Pass(harvest, total, len(unread) + harvest.files_reread, frozenset(keys))


def second_pass(plan: Plan, runner: Runner, basis: Basis | None, summarise: Callable[[Rows], Sums]) -> Sums:
    """Of all the files, since its statistics depend on the coefficients."""
    cutter = Cutter(files := plan.files)
    work = Work(Extent("", "", 1), list(cutter.pieces(files)))
    return _run(plan, runner, "Standard errors", basis, summarise, [work], cutter, files)[1]


def _key(prefix: bytes, files: list[File], digests: list[bytes]) -> str:
    return f"{digest(prefix, b''.join(digests).hex(), ''.join([file.cut for file in files])).hex()}.sums"


def _runs(plan: Plan, bundle: Bundle, prefix: bytes, stored: set[str]) -> Iterator[Stored]:
    """A bundle as runs of files that are all new or all old, each with its key if its statistics are stored."""
    previous, files, digests = plan.previous, bundle.files, bundle.digests
    added = previous.added if previous and plan.design.layout.pooled else frozenset()
    mixed = not added.isdisjoint(digests) and not added.issuperset(digests)
    if not mixed and (not stored or (key := _key(prefix, files, digests)) in stored):
        yield Stored(key if stored else "", files, digests[0] in added)
        return
    keys = [""] * len(files)
    for start, first in enumerate(digests):
        old = previous.bundle_starts.get(first, []) if previous else []
        own = slice(start, start + len(old))
        if old and digests[own] == old and (key := _key(prefix, files[own], old)) in stored:
            keys[own] = [key] * len(old)
    for (key, new), run in groupby(zip(keys, digests, files), key=lambda item: (item[0], item[1] in added)):
        yield Stored(key, [file for _, _, file in run], new)


def _run(
    plan: Plan,
    runner: Runner,
    label: str,
    basis: Basis | None,
    summarise: Callable[[Rows], Sums],
    works: list[Work],
    cutter: Cutter,
    files: list[File],
) -> tuple[Harvest, Sums]:
    maker = RowMaker(plan.design, plan.condition, plan.job.missing == "error", plan.row_folds)
    with metered(label, sum(file.size for file in files)) as meter:
        recipe = Recipe(plan.selection, maker, basis, summarise, _batch_rows(plan), plan.shelf, runner.threads, meter)
        graph = Graph()
        shared = graph.share(recipe)
        result = graph.add(tasks.total, graph.reduce(combine, list(_add_tasks(graph, shared, works, cutter.target))))
        try:
            outcome = runner.compute(graph, result.key, meter)
        except (DataError, TransientError) as error:
            require_unchanged(files)
            if isinstance(error, AbsentColumnError):
                raise absence(str(error), plan.files) from None
            raise
    require_unchanged(files)
    return outcome


def _add_tasks(graph: Graph, recipe: TaskRef, works: list[Work], target: float) -> Iterator[TaskRef]:
    """A large bundle gets a task for each piece, and small ones share a task."""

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


def _batch_rows(plan: Plan) -> int:
    design = plan.design
    values = _BATCH_VALUES if design.layout.pooled and not design.cluster else _GROUPED_BATCH_VALUES
    columns = max(len(plan.selection.columns), design.layout.columns, 8) + 4 * len(design.layout.factors)
    # Python's work for each column of a batch must stay small beside the arithmetic.
    return max(values // columns, min(2**16, 2**24 // columns))


def require_unchanged(files: list[File]) -> None:
    for file, changed in zip(files, for_each(has_changed, files)):
        if changed:
            raise DataChangedError(f"{file} changed while it was being read. Run again when its writer has finished.")
