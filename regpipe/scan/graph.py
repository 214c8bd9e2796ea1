"""A dask graph under construction."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import Task, TaskRef

_FAN_IN = 4


class Graph:
    def __init__(self) -> None:
        self.tasks: dict[Any, Task] = {}
        self.sizes: dict[Any, float] = {}  # the bytes that each reading task reads
        self._token = secrets.token_hex(8)

    def add(self, function: Callable[..., Any], *arguments: object, reads: float = 0) -> TaskRef:
        """The result of a task that `reads` has `rows_read`."""
        key = (f"regpipe-{function.__name__}-{self._token}", len(self.tasks))
        self.tasks[key] = Task(key, function, *arguments)
        if reads:
            self.sizes[key] = reads
        return TaskRef(key)

    def share(self, value: object) -> TaskRef:
        """A value that many tasks need, so that a cluster sends it to each worker once."""
        return self.add(_given, value)

    def reduce(self, function: Callable[..., Any], results: Sequence[TaskRef]) -> TaskRef:
        """Merge neighbours as a tree whose shape is fixed by the number of results."""
        while len(results) > 1:
            groups = [results[start : start + _FAN_IN] for start in range(0, len(results), _FAN_IN)]
            results = [self.add(function, *group) if len(group) > 1 else group[0] for group in groups]
        return results[0]


def _given(value: object) -> object:
    return value
