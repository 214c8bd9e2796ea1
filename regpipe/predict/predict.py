"""Score files or a table, into a folder or into memory."""

from dataclasses import dataclass

import msgspec
import pyarrow as pa

from regpipe.data.columns import AbsentColumnError, Column, Selection, folded
from regpipe.data.files import File, require_unchanged
from regpipe.data.location import Location
from regpipe.data.source import Source
from regpipe.data.survey import Survey, absence
from regpipe.errors import DataError, JobError
from regpipe.predict import in_store, on_disk
from regpipe.predict.scorer import Counts, Scorer, for_prediction, write_scored
from regpipe.scan.graph import Graph
from regpipe.scan.progress import Progress, tracking
from regpipe.scan.runners import Runner
from regpipe.scan.splits import Splitter
from regpipe.store.models import FittedModel
from regpipe.store.syncing import start_syncing
from regpipe.tuning import DEFAULT_TUNING

_WORTH_AN_EARLY_SYNC = 2**20  # smaller files are quicker to sync all together


@dataclass(frozen=True)
class Scored:
    """What `predict` wrote. `missing` rows lack a value that the model needs; `unseen` ones are of a new kind."""

    out: str
    files: int
    rows: int
    missing: int
    unseen: int

    def __str__(self) -> str:
        nulls = f"{self.missing:,} with a missing value and {self.unseen:,} with an unseen level or value got a null"
        return f"Scored {self.rows:,} rows in {self.files:,} file{'s' * (self.files != 1)} into {self.out}; {nulls}."


def make_scorer(fitted: FittedModel, source: Source, intervals: bool) -> Scorer:
    # Folders that were labels in the fit stay labels, even if those here all look like numbers.
    texts = {folded(column.name) for column in fitted.design.columns if column.kind == "text"}
    keys = {name: key.as_text() if folded(name) in texts else key for name, key in source.keys.items()}
    survey, weights = Survey(source.files, keys), fitted.design.weights
    design = for_prediction(fitted.design, weighted=bool(intervals and weights and survey.resolve(weights)))
    found = survey.columns(column.name for column in design.columns) if survey.rows else {}
    columns = tuple(_as_fitted(column, found[column.name]) for column in design.columns if found)
    return Scorer(design, fitted.model, Selection(columns, keys), fitted.design.responses, intervals)


def _as_fitted(fitted: Column, found: Column) -> Column:
    if not fitted.accepts(found):
        raise DataError(
            f"The model was fitted with {fitted.name!r} as {fitted.type}, but it is {found.type} in "
            f"{found.seen_in}. Convert it."
        )
    return msgspec.structs.replace(found, kind=fitted.kind, encoding=fitted.encoding)


def score_into(scorer: Scorer, source: Source, out: Location, runner: Runner) -> Scored:
    names = [file.name if file.name.lower().endswith(".parquet") else f"{file.name}.parquet" for file in source.files]
    if len(set(names)) < len(names):
        raise JobError("Two of the files would get the same name in `out`. Score their folders one at a time.")
    with (
        (on_disk if out.is_local else in_store).replacing(out, names) as (staging, targets),
        tracking("Scoring", sum(file.size for file in source.files)) as progress,
    ):
        runner.require_within_reach(source.files[0].location, staging)
        graph, target_of = Graph(), {file.path: target for file, target in zip(source.files, targets)}
        shared = graph.share(scorer), graph.share(progress)
        splits = Splitter(source.files, DEFAULT_TUNING.smallest_split, split_files=False).splits(source.files)
        results = [
            graph.add(
                _score, *shared, [(own.file, target_of[own.file.path]) for own in split.row_groups], reads=split.size
            )
            for split in splits
        ]
        try:
            counts = runner.compute(graph, graph.reduce(_total, results).key, progress)
        except AbsentColumnError as error:
            raise absence(str(error), source.files) from None
        require_unchanged(source.files)
    return Scored(str(out), len(names), counts.rows_read, counts.missing, counts.unseen)


def score_in_memory(scorer: Scorer, source: Source) -> pa.Table:
    """With the partition keys as columns, since there are no folders to hold them."""

    def with_keys(table: pa.Table, file: File) -> pa.Table:
        for name in [key for key in file.keys if key not in table.column_names]:
            values = pa.repeat(source.keys[name].values([file.keys[name]])[0], table.num_rows)
            table = table.add_column(table.num_columns - len(scorer.new_columns), name, values)
        return table

    try:
        tables = [with_keys(table, file) for file in source.files for table, _ in scorer.scored(file, Progress())]
        return pa.concat_tables(tables, promote_options="permissive")
    except AbsentColumnError as error:
        raise absence(str(error), source.files) from None
    except pa.ArrowException as error:
        raise DataError(f"The files' columns do not fit in one table: {error}. Give `out`.") from None


def _score(scorer: Scorer, progress: Progress, targets: list[tuple[File, Location]]) -> Counts:
    total = Counts()
    for file, target in targets:
        total += write_scored(scorer, progress, file, target)
        if target.is_local and file.size > _WORTH_AN_EARLY_SYNC:
            start_syncing(target.path)
    return total


def _total(*counts: Counts) -> Counts:
    return sum(counts, Counts())
