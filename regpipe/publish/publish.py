"""The order of the writes."""

import logging
from itertools import islice

from regpipe.assess.run import Run, StoredRun
from regpipe.plan.history import manifest_of
from regpipe.plan.plan import Plan
from regpipe.report.page import HISTORY_RUNS, render_report
from regpipe.scan.scan import Usage
from regpipe.store.archive import Archive
from regpipe.store.tables import SCHEMAS

log = logging.getLogger("regpipe")


def publish(plan: Plan, run: Run, usage: Usage) -> None:
    if not (archive := plan.archive):
        return
    tables = {name: table for name in SCHEMAS if (table := run.table(name)) is not None}
    manifest = f"{run.run_id}.files"
    if plan.cache:
        plan.cache.put(manifest, manifest_of(plan.shards))
    archive.claim(plan.job.name)
    if run.run_id not in archive.runs():  # a retried task may have got this far before
        archive.commit(run.run_id, tables, run.fitted)
    try:
        if _refresh_latest(archive, run) == run.run_id and plan.cache:
            plan.cache.keep_only({plan.preconditioner_key, manifest}.union(*usage.cache_keys.values()))
    except Exception as error:  # the run exists, so a caller who was told of a failure would publish it twice
        log.warning("Run %s is published, but `latest` may be out of date until the next run: %s", run.run_id, error)


def _refresh_latest(archive: Archive, run: Run) -> str:
    """Copy the newest run. An object store has no lock, so look again afterwards: a rival may have committed."""
    shown = ""
    while (newest := archive.runs()[0]) != shown:
        own = run if newest == run.run_id else StoredRun(archive, newest)
        for name in SCHEMAS:
            own.table(name)  # refuses a damaged table, which must not replace a good copy
        model_id = own.table("summary")["model_id"][0].as_py()
        earlier: list[Run] = [
            StoredRun(archive, run_id) for run_id in islice(archive.runs_of(model_id, before=newest), HISTORY_RUNS)
        ]
        archive.replace_latest(newest, render_report(own, earlier))
        shown = newest
    return shown
