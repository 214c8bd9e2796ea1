"""Replacing scored data on a disk: the new folder is written beside the old one, synced, and swapped in."""

import os
import shutil
from contextlib import contextmanager, suppress

from regpipe.data.location import Location, explained
from regpipe.predict.destination import SUCCESS, Marker, Targets, require_ours
from regpipe.store import writing
from regpipe.store.syncing import sync


@contextmanager
def replacing(out: Location, names: list[str]) -> Targets:
    path = os.path.realpath(out.path)
    parent, name = os.path.split(path)
    work = Location.parse(f"{parent}/.{name}.regpipe")
    new, old = work / "new", work / "old"

    def tidy() -> None:
        """If the swap stopped between its two renames, the old folder goes back first, if its place is empty."""
        if os.path.isdir(old.path) and os.path.isdir(new.path) and not require_ours(out):
            with explained("restore", out):
                os.rename(old.path, path)
        shutil.rmtree(work.path, ignore_errors=True)

    with writing.locked(Location.parse(parent), f".{name}.regpipe.lock"):
        tidy()
        require_ours(out)
        try:
            with explained("write to", out):
                for folder in {os.path.dirname(f"{new.path}/{own}") for own in names}:
                    os.makedirs(folder, exist_ok=True)
            yield new, [new / own for own in names]
            Marker(names).write(new)
            writing.write(new / SUCCESS, b"", new, durable=False)
            with explained("write to", out):
                sync([new.path, *(entry.path for entry in new.entries(recursive=True))])
            require_ours(out)
            with explained("replace", out):
                with suppress(FileNotFoundError):
                    os.rename(path, old.path)
                os.rename(new.path, path)
                sync([work.path, parent])
        finally:
            tidy()
