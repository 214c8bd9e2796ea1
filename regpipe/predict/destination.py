"""The folder of scored data, which is replaced whole or not at all."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from regpipe.data.files import SCORED_MARKER
from regpipe.data.location import Location, explained
from regpipe.errors import JobError, RegpipeError
from regpipe.store import writing

SUCCESS = "_SUCCESS"

_STAGED = re.compile(r"_staging-[0-9a-f]{16}/\d+")


def require_ours(out: Location) -> None:
    """Refuse a folder that holds anything which an earlier `predict` did not write."""
    if out.info().is_file:
        raise JobError(f"`out`, {out}, is a file. Name a folder.")
    names = _names(out)
    try:
        ours = {*json.loads((out / SCORED_MARKER).read() or b"")["files"], SCORED_MARKER, SUCCESS}
    except ValueError, KeyError:
        ours = set()
    if foreign := [name for name in names if name not in ours and not _STAGED.fullmatch(name)]:
        raise JobError(f"`out`, {out}, holds {foreign[0]}, which predict did not write. Name a new or empty folder.")


@contextmanager
def replacing(out: Location, names: list[str]) -> Iterator[tuple[Location, list[Location]]]:
    """A staging folder, and where in it to write each file. They replace the old ones only if all are written."""
    with (_on_disk if out.is_local else _in_store)(out, names) as targets:
        yield targets


@contextmanager
def _on_disk(out: Location, names: list[str]) -> Iterator[tuple[Location, list[Location]]]:
    path = os.path.realpath(out.path)
    parent, name = os.path.split(path)
    work = Location.parse(f"{parent}/.{name}.regpipe")
    new, old = work / "new", work / "old"
    with writing.locked(Location.parse(parent), f".{name}.regpipe.lock"):
        with explained("write to", out):
            if os.path.isdir(old.path) and os.path.isdir(new.path) and not os.path.exists(path):
                os.rename(old.path, path)  # a crash came between the two renames below
            shutil.rmtree(work.path, ignore_errors=True)
            require_ours(out)
            for folder in {os.path.dirname(f"{new.path}/{own}") for own in names}:
                os.makedirs(folder, exist_ok=True)
        try:
            yield new, [new / own for own in names]
            _mark(new, names, work)
            writing.write(new / SUCCESS, b"", work)
            require_ours(out)
            with explained("replace", out):
                if os.path.exists(path):
                    os.rename(path, old.path)
                os.rename(new.path, path)
        finally:
            if os.path.exists(path) or not os.path.exists(old.path):
                shutil.rmtree(work.path, ignore_errors=True)


@contextmanager
def _in_store(out: Location, names: list[str]) -> Iterator[tuple[Location, list[Location]]]:
    """A store cannot rename a folder. So old files all go before a new one comes, and `_SUCCESS` marks a whole set."""
    require_ours(out)
    staging = out / f"_staging-{secrets.token_hex(8)}"
    staged = [staging / str(index) for index in range(len(names))]
    try:
        yield staging, staged
        require_ours(out)
        writing.remove(out / SUCCESS)
        for entry in out.entries(recursive=True):
            name = entry.path[len(out.path) + 1 :]
            if (
                entry.is_file
                and name != SCORED_MARKER
                and (not _STAGED.fullmatch(name) or writing.is_abandoned(out, entry))
            ):
                writing.remove(out / name)
        _mark(out, names, out)
        for source, name in zip(staged, names):
            with explained("write", out / name):
                out.filesystem.move(source.path, (out / name).path)
        writing.write(out / SUCCESS, b"", out)
    finally:
        with suppress(OSError, RegpipeError):
            out.filesystem.delete_dir(staging.path)


def _mark(folder: Location, names: list[str], scratch: Location) -> None:
    writing.write(folder / SCORED_MARKER, json.dumps({"files": names}).encode(), scratch)


def _names(folder: Location) -> list[str]:
    return [entry.path[len(folder.path) + 1 :] for entry in folder.entries(recursive=True) if entry.is_file]
