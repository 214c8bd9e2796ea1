"""What `fit` and `load` return."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pyarrow as pa

from regpipe.assess.run import Run, StoredRun
from regpipe.catalogue import require_compatible
from regpipe.data.location import Location
from regpipe.data.source import IN_MEMORY, Source, find_source, is_table, table_source
from regpipe.errors import DataError, JobError, suggestion
from regpipe.maths.arrays import Array
from regpipe.options import Prediction, parse_path
from regpipe.predict.predict import Scored, make_scorer, score_in_memory, score_into
from regpipe.report.page import render_fragment
from regpipe.report.text import as_text
from regpipe.report.verdict import verdict
from regpipe.scan.runners import open_runner
from regpipe.store.archive import Archive
from regpipe.store.tables import SCHEMAS


class Fit:
    """One run. Its tables are attributes: `coefficients`, `summary`, `regret` and the others of docs/output.md.

    Each is a `pyarrow.Table`, or None if the run does not have it.
    """

    def __init__(self, run: Run) -> None:
        self._run = run

    def __getattr__(self, name: str) -> pa.Table:
        if name not in SCHEMAS:
            raise AttributeError(f"'Fit' object has no attribute {name!r}", name=name, obj=self)
        return self._run.table(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *SCHEMAS]

    @property
    def run_id(self) -> str:
        return self._run.run_id

    @property
    def verdict(self) -> list[str]:
        """What the regret says, in plain sentences."""
        return verdict(self._run)

    @property
    def second_moment(self) -> Array:
        """Σxxᵀ/n in term order. With `by`, the first axis runs over the groups."""
        return self._moments(responses=False)

    @property
    def cross_moment(self) -> Array:
        """Σyx/n in term order. With several responses, the last axis runs over them."""
        moments = self._moments(responses=True)
        return moments[..., 0] if moments.shape[-1] == 1 else moments

    def predict(self, data: Any, out: str | os.PathLike[str] | None = None, **options: Any) -> Scored | pa.Table:
        """Score `data` into the folder `out`, or without one, into a table in memory.

        The options are `intervals`, `scheduler` and `threads`.
        """
        if unknown := options.keys() & {"model", "run_id"}:
            raise JobError(f"`{unknown.pop()}` does not apply to a model that is already loaded.")
        asked = Prediction.parse(
            {"model": "", "data": IN_MEMORY if is_table(data) else data, "out": out or "", **options}
        )
        if asked.intervals:
            require_compatible(self.summary["estimator"][0].as_py(), {"intervals", *self._run.fitted.design.features})
        place = Location.parse(asked.out) if out else None
        opened: AbstractContextManager[Source] = (
            table_source(data) if is_table(data) else nullcontext(find_source(asked.data, place))
        )
        with opened as source:
            scorer = make_scorer(self._run.fitted, source, asked.intervals)
            if not place:
                return score_in_memory(scorer, source)
            with open_runner(asked.scheduler, asked.threads, source.shared) as runner:
                return score_into(scorer, source, place, runner)

    def __repr__(self) -> str:
        return as_text(self._run)

    def _repr_html_(self) -> str:
        return render_fragment(self._run)

    def _moments(self, responses: bool) -> Array:
        model = self._run.fitted.model
        frame = model.fitted.frame
        moments = np.array(model.second_moment[:, frame.terms, frame.responses if responses else frame.terms])
        return moments if frame.groups else moments[0]


def load(out: str | os.PathLike[str], run_id: str | None = None) -> Fit:
    """The newest run that was published to `out`, or the one with this `run_id`."""
    archive = Archive(Location.parse(parse_path("out", out)))
    archive.check_format()
    if not (runs := archive.runs()):
        raise DataError(f"No run has been published to {archive.root}. Name the `out` folder of a fit.")
    if run_id is not None and run_id not in runs:
        raise JobError(f"There is no run {run_id!r} in {archive.root}. {suggestion(run_id, runs)}")
    return Fit(StoredRun(archive, run_id or runs[0]))


def predict(options: Prediction) -> Scored:
    """Score data with a published model."""
    settings = {name: getattr(options, name) for name in ("intervals", "scheduler", "threads")}
    return load(options.model, options.run_id).predict(options.data, options.out, **settings)
