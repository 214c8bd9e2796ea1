"""Globs, matched one name at a time, so that a walk enters only the folders that can lead to a match."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

type Pattern = tuple[str, ...]
"""The parts of a glob that are still to match. With none left, it takes everything below."""

type Glob = frozenset[Pattern]
"""Several patterns, because `**` may have ended at any folder so far. An empty one can match nothing."""

EVERYTHING: Glob = frozenset({()})


def glob_of(text: str) -> Glob:
    return frozenset({tuple(filter(None, text.split("/")))})


def after(glob: Glob, name: str) -> Glob:
    """What is left to match below a name."""
    return glob if glob is EVERYTHING else frozenset(_rests(glob, name))


def matches(glob: Glob, path: str) -> bool:
    for name in path.split("/"):
        glob = after(glob, name)
    return () in glob


def _rests(patterns: Iterable[Pattern], name: str) -> Iterator[Pattern]:
    for pattern in patterns:
        if pattern[:1] == ("**",):
            yield pattern
            yield from _rests([pattern[1:]], name)
        elif not pattern or name == pattern[0] or fnmatchcase(name, pattern[0]):
            yield pattern[1:]
