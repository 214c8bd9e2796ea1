"""A job file: the options of a fit in TOML, with a schedule."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from regpipe.errors import JobError
from regpipe.options import Job


class Schedule(Struct, frozen=True, forbid_unknown_fields=True):
    cron: str | None = None
    interval: Annotated[float, Meta(ge=1, le=1e9)] | None = None
    timezone: str | None = None

    def __post_init__(self) -> None:
        if (self.cron is None) == (self.interval is None):
            raise ValueError("Give either `cron` or `interval` (in seconds)")


class JobFile(Struct, frozen=True):
    job: Job
    schedule: Schedule | None


def read_job_file(path: str | Path) -> JobFile:
    """The job's name defaults to the file's, and its paths are made absolute."""
    path = Path(path)
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        schedule = msgspec.convert(values.pop("schedule", None), Schedule | None, strict=False)
        if schedule and schedule.timezone and values.setdefault("timezone", schedule.timezone) != schedule.timezone:
            raise JobError("`timezone` differs from the schedule's. Give it once.")
        job = Job.parse({"name": path.stem} | values)
    except OSError as error:
        raise JobError(f"Cannot read the job file {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise JobError(f"The job file {path} is not UTF-8. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise JobError(f"The job file {path} is not valid TOML: {error}. Text goes in straight quotes.") from None
    except msgspec.ValidationError as error:
        raise JobError(f"In {path}, [schedule] is wrong: {error}. It takes cron or interval, and timezone.") from None
    except JobError as error:
        raise JobError(f"In {path}: {error}") from None
    paths = {name: _anchored(value, path.absolute().parent) for name, value in job.with_role("path").items()}
    return JobFile(msgspec.structs.replace(job, **paths), schedule)


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(item, folder) for item in value]
    if isinstance(value, str) and value and "://" not in value:
        return os.path.normpath(folder / os.path.expanduser(value))
    return value
