"""What a run and a model are known by."""

import secrets
from datetime import UTC, datetime

from regpipe.options import Job
from regpipe.plan.known import Known
from regpipe.plan.shards import digest


def new_run_id(as_of: datetime, now: datetime) -> str:
    """Sorts by `as_of` and then by the time of the run, so that the greatest is the newest."""
    stamp = as_of.astimezone(UTC)
    return f"{stamp.year:04}{stamp:%m%dT%H%M%SZ}-{round(now.timestamp() * 1e6):014x}{secrets.token_hex(2)}"


def model_id_of(job: Job, second_moment: Known | None) -> str:
    """Spaces outside backticks do not count, nor how a window or a second moment was written."""
    options = job.model_options
    options["formula"] = "".join(
        part if index % 2 else "".join(part.split()) for index, part in enumerate(job.formula.split("`"))
    )
    if second_moment:
        options["second_moment"] = second_moment.terms, second_moment.second_moment.tobytes()
    if job.window:
        options["window"] = job.window_days
    return digest(sorted(options.items())).hex()
