"""Every error that regpipe raises on purpose. A message names the cause and the remedy."""

import difflib
from collections.abc import Iterable


class RegpipeError(Exception):
    """The base of all of regpipe's errors."""


class JobError(RegpipeError):
    """An option, formula, condition or job file is wrong."""


class DataError(RegpipeError):
    """The data cannot be fitted as it is."""


class LimitError(RegpipeError):
    """The job is past a documented limit."""


class TransientError(RegpipeError):
    """A disk, an object store or a cluster failed. The same job may succeed later."""


class DataChangedError(TransientError):
    """A file changed while it was being read."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a misspelt one."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=3, cutoff=0.6):
        return f"Did you mean {' or '.join(map(repr, nearest))}?"
    return f"Choose from {', '.join(map(repr, names[:20]))}{', …' if len(names) > 20 else '.'}"
