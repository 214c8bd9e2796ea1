"""Replacing scored data in an object store, which has neither a lock nor a way to rename a folder.

The new output is staged whole before the old is touched, and stays staged until `_SUCCESS` marks it as in place.
"""

import secrets
from collections import defaultdict
from contextlib import contextmanager, suppress

from regpipe.data.files import SCORED_MARKER
from regpipe.data.location import Location, explained
from regpipe.errors import RegpipeError, TransientError
from regpipe.predict.destination import STAGED, SUCCESS, Marker, Targets, files_in, require_ours
from regpipe.store import writing

_STREAMED_BYTES = 2**25


@contextmanager
def replacing(out: Location, names: list[str]) -> Targets:
    require_ours(out)
    staging = out / f"_staging-{secrets.token_hex(8)}"
    numbers = [str(index) for index in range(len(names))]  # which no reader's *.parquet takes for data
    try:
        yield staging, [staging / number for number in numbers]
        old = [
            name for name in require_ours(out) if name not in (SCORED_MARKER, SUCCESS) and not STAGED.fullmatch(name)
        ]
        Marker(names, replaces=old).write(staging)
        if not files_in(staging).keys() >= set(numbers):
            raise TransientError(f"Some of the files in {staging} have been removed. Run again.")
    except BaseException:
        _discard(staging)
        raise
    try:
        _swap(out, staging, old, Marker(names, writer=staging.path.rpartition("/")[2]))
    except RegpipeError as error:
        raise type(error)(f"{error} Until then, the new output is kept whole in {staging}.") from None
    _discard(staging)
    with suppress(RegpipeError):
        _discard_abandoned(out)


def _swap(out: Location, staging: Location, old: list[str], marker: Marker) -> None:
    """Old files all go before a new one comes, so that no reader mixes them."""
    writing.remove(out / SUCCESS)
    marker.write(out)
    for name in old:
        writing.remove(out / name)
    for index, name in enumerate(marker.files):
        _copy(staging / str(index), out / name)
    _require_alone(out, marker)
    writing.write(out / SUCCESS, b"", out)
    _require_alone(out, marker)


def _copy(source: Location, target: Location) -> None:
    """Arrow copies with one request, which S3 refuses past 5 GB. Then the bytes go by way of this process."""
    store = source.filesystem
    with suppress(OSError):
        return store.copy_file(source.path, target.path)
    try:
        with (
            explained("write", target),
            store.open_input_stream(source.path, compression=None) as reader,
            store.open_output_stream(target.path, compression=None) as writer,
        ):
            while chunk := reader.read_buffer(_STREAMED_BYTES):
                writer.write(chunk)
    except BaseException:
        with suppress(RegpipeError):
            writing.remove(target)  # Arrow cannot abort an upload: closing it shows the part that was written
        raise


def _require_alone(out: Location, marker: Marker) -> None:
    """If a rival has begun its own swap, the files may be a mixture. Taking the marker from it tells it so."""
    found = {name for name in files_in(out) if not STAGED.fullmatch(name)} - {SCORED_MARKER, SUCCESS}
    if Marker.read(out / SCORED_MARKER) != marker or found != set(marker.files):
        Marker(marker.files).write(out)
        writing.remove(out / SUCCESS)
        raise TransientError(f"Another program wrote to {out} at the same time. Run again when it has finished.")


def _discard_abandoned(out: Location) -> None:
    """A run may last for days, so a staging folder is as young as its newest file."""
    verdicts = defaultdict(list)
    for name, entry in files_in(out).items():
        if staged := STAGED.fullmatch(name):
            verdicts[staged[1]].append(writing.is_abandoned(out, entry))
    for folder, abandoned in verdicts.items():
        if all(abandoned):
            _discard(out / folder)


def _discard(staging: Location) -> None:
    with suppress(OSError):
        staging.filesystem.delete_dir(staging.path)
