"""A path on this machine or in an object store, behind Arrow's filesystem interface."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode

import pyarrow as pa
from pyarrow import fs

from regpipe.errors import DataError, JobError, TransientError

_LOCAL = fs.LocalFileSystem()
_NOT_WORTH_RETRYING = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EROFS)


@dataclass(frozen=True)
class Location:
    filesystem: fs.FileSystem
    path: str
    scheme: str = ""  # "s3://", or empty on this machine
    options: dict[str, str] = field(default_factory=dict, compare=False, repr=False)  # how the store was opened

    @classmethod
    def parse(cls, text: str) -> Location:
        scheme, separator, rest = text.partition("://")
        if not separator or scheme == "file":
            return cls(_LOCAL, os.path.abspath(os.path.expanduser(rest or text)).replace(os.sep, "/"))
        # A question mark may also be a glob's, and the path goes to the store as it was typed.
        rest, query = re.fullmatch(r"(.*?)(?:\?(\w+=[^/]*(?:://[^/]*)?))?", rest, re.DOTALL).groups("")  # type: ignore[union-attr]
        bucket, _, key = rest.partition("/")
        options = (_s3_environment() if scheme in ("s3", "s3a") else {}) | dict(parse_qsl(query))
        try:
            uri = f"{scheme.replace('s3a', 's3')}://{bucket}/?{urlencode(options)}"
            filesystem, root = fs.FileSystem.from_uri(uri.removesuffix("?"))
        except (pa.ArrowException, OSError) as error:
            raise JobError(f"Cannot open {scheme}://{bucket}: {error}. Check the URL and the region.") from None
        return cls(filesystem, f"{root.rstrip('/')}/{key}".rstrip("/"), scheme + separator, options)

    @property
    def is_local(self) -> bool:
        return not self.scheme

    def __str__(self) -> str:
        return self.scheme + self.path

    def __truediv__(self, name: str) -> Location:
        return self.at(f"{self.path.rstrip('/')}/{name}")

    def at(self, path: str) -> Location:
        """Another path on the same filesystem."""
        return Location(self.filesystem, path, self.scheme, self.options)

    @property
    def parent(self) -> Location:
        return self.at(self.path.rpartition("/")[0] or "/")

    def contains(self, other: Location) -> bool:
        own, theirs = (os.path.realpath(place.path) if place.is_local else str(place) for place in (self, other))
        return f"{theirs}/".startswith(f"{own.rstrip('/')}/")

    def info(self) -> fs.FileInfo:
        with explained("look up", self):
            return self.filesystem.get_file_info(self.path)

    def entries(self, recursive: bool = False) -> list[fs.FileInfo]:
        with explained("list", self):
            return self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=recursive))

    def read(self) -> bytes | None:
        """The file's bytes, if it exists."""
        with explained("read", self):
            try:
                with self.filesystem.open_input_file(self.path) as file:
                    return file.read()
            except FileNotFoundError:
                return None


def _s3_environment() -> dict[str, str]:
    """Without a region or an endpoint in the URI, Arrow asks AWS for the bucket's region, even of a private store."""
    options = {}
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        options["region"] = region
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        return options | {"endpoint_override": endpoint}
    return {}


def is_io_failure(error: BaseException) -> bool:
    """Arrow raises OSError for damaged pages too; those have no errno and name no store."""
    stores = r"AWS Error|curl|google::cloud|Azure"
    return isinstance(error, OSError) and bool(error.errno or re.search(stores, str(error)))


@contextmanager
def explained(action: str, place: object) -> Iterator[None]:
    """Turn an I/O failure into one message, and mark those that a retry may cure."""
    try:
        yield
    except OSError as error:
        if error.errno in _NOT_WORTH_RETRYING or re.search(
            "ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS|SIGNATURE", str(error)
        ):
            raise DataError(f"Cannot {action} {place}: {error}. Check the path and your access to it.") from None
        raise TransientError(
            f"Cannot {action} {place}: {error}. Check the disk or the store, and run again."
        ) from error
