"""Job files as Prefect deployments."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import cast

import msgspec
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from regpipe.errors import JobError
from regpipe.jobfile import JobFile, read_job_file
from regpipe.plan.scope import period_of

from .fit import fit


def read_deployments(paths: Sequence[str]) -> list[RunnerDeployment]:
    files = [(path, read_job_file(path)) for path in paths]
    _refuse_sharing(files)
    return [_deployment(path, file) for path, file in files]


def _refuse_sharing(files: list[tuple[str, JobFile]]) -> None:
    owners: dict[tuple[str, str], str] = {}
    for path, file in files:
        claims = [("name", file.job.name)]
        if out := file.job.out:
            claims.append(("out", out.rstrip("/") if "://" in out else os.path.realpath(out)))
        for claim in claims:
            if claim in owners:
                raise JobError(f"{owners[claim]} and {path} have the same `{claim[0]}`, {claim[1]}. Give each its own.")
            owners[claim] = path


def _deployment(path: str, file: JobFile) -> RunnerDeployment:
    try:
        if set(file.job.name) & set("/%&><"):
            raise JobError(f"Prefect allows none of / % & > < in a `name`, and this is {file.job.name!r}. Change it.")
        deployment = fit.to_deployment(
            file.job.name,
            schedule=_schedule(file),
            parameters=msgspec.structs.asdict(file.job),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    except JobError as error:
        raise JobError(f"In {path}: {error}") from None
    except ValidationError as error:
        raise JobError(f"In {path}, Prefect refuses [schedule]: {error.errors()[0]['msg']}") from None
    return cast(RunnerDeployment, deployment)


def _schedule(file: JobFile) -> Schedule:
    job, schedule = file.job, file.schedule
    if not schedule:
        raise JobError("There is no [schedule]. Add one with `cron` or `interval`, or use `regpipe run`.")
    zone = period_of(job, datetime.now(UTC)).as_of.tzinfo  # refuses now what every run would refuse
    if schedule.interval:
        # Counted from a fixed midnight, so that a restart does not put the next run off.
        return Interval(schedule.interval, anchor_date=datetime(2024, 1, 1, tzinfo=zone), timezone=job.timezone)
    try:
        return Cron(schedule.cron or "", timezone=job.timezone)
    except ValueError:
        raise JobError(
            f"`cron` is {schedule.cron!r}. Give minute, hour, day, month and weekday, such as '0 6 * * *'."
        ) from None
