"""What a run shows in Prefect's UI. A thread of its own sends it, so that a slow or failing server costs no fit."""

import logging
import math
import re
import string
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from regpipe.predict.predict import Scored
from regpipe.result import Fit
from regpipe.scan.progress import listener

MAX_ROWS = 200

_COLUMNS = ("response", "group_key", "term", "estimate", "std_error", "p_value", "conf_low", "conf_high")
_SECONDS_BETWEEN_UPDATES = 1
_SECONDS_TO_FINISH = 5
_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in string.punctuation} | dict.fromkeys("\r\n", " "))

log = logging.getLogger("regpipe")


@contextmanager
def reporting(name: str) -> Iterator[Callable[[Fit | Scored], None]]:
    """Show the progress of the block, and then the result that it reports."""
    reporter = _Reporter(re.sub("[^a-z0-9]+", "-", f"regpipe {name}".lower()).strip("-")[:200])
    thread = threading.Thread(target=copy_context().run, args=[reporter.send], name="regpipe-artifacts", daemon=True)
    thread.start()
    token = listener.set(reporter.listen)
    try:
        yield reporter.results.append
    finally:
        listener.reset(token)
        reporter.ended.set()
    thread.join(_SECONDS_TO_FINISH)


class _Reporter:
    def __init__(self, key: str) -> None:
        self.key, self.latest, self.ended = key, ("Starting", 0.0), threading.Event()
        self.results: list[Fit | Scored] = []

    def listen(self, label: str, share: float) -> None:
        self.latest = label, share

    def send(self) -> None:
        shown = self.latest
        bar = _attempt(create_progress_artifact, 0.0, description=shown[0])
        while not self.ended.wait(_SECONDS_BETWEEN_UPDATES):
            if bar and shown != self.latest:
                label, share = shown = self.latest
                _attempt(update_progress_artifact, bar, 100 * share, label)
        for result in self.results:
            if isinstance(result, Fit):
                _attempt(self._coefficients, result)
            _attempt(self._verdict, result)
            if bar:
                _attempt(update_progress_artifact, bar, 100.0, "Done")

    def _coefficients(self, fit: Fit) -> None:
        table = fit.coefficients.select(_COLUMNS)
        rows = [{name: _for_json(value) for name, value in row.items()} for row in table[:MAX_ROWS].to_pylist()]
        description = f"{len(rows):,} of the {len(table):,} coefficients of run {fit.run_id}"
        create_table_artifact(rows, key=f"{self.key}-coefficients", description=description)

    def _verdict(self, result: Fit | Scored) -> None:
        sentences = result.verdict if isinstance(result, Fit) else [str(result)]
        markdown = "\n".join(f"- {sentence.translate(_ESCAPES)}" for sentence in sentences)
        create_markdown_artifact(markdown, key=f"{self.key}-verdict")


def _for_json(value: object) -> object:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _attempt(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return function(*arguments, **options)
    except Exception as error:
        log.warning("Prefect did not take an artifact (%s). The run's output is not affected.", type(error).__name__)
        return None
