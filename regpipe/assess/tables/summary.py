"""A row for each model: one for each response and group."""

from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from regpipe.assess.assessment import Assessment
from regpipe.assess.tabulator import Indexed
from regpipe.maths.arrays import Array
from regpipe.maths.equations import assemble
from regpipe.maths.inference.summary import condition_number, explained_shares
from regpipe.version import VERSION


def build(assessment: Assessment) -> pa.Table:
    estimate, equations = assessment.estimate, assessment.problem.equations
    by_group = _by_group(assessment)
    by_response = explained_shares(equations, estimate.rss) | estimate.goodness
    by_response = {name: np.where(np.isnan(estimate.rss), np.nan, own) for name, own in by_response.items()}
    status = np.zeros((equations.frame.group_count, 1, 1), int)
    status[list(estimate.refusals), 0, 0] = np.arange(len(estimate.refusals)) + 1
    columns = _of_the_run(assessment, singletons=int(np.sum(by_group.get("n_singletons", 0))))
    columns |= {"status": Indexed(["ok", *estimate.refusals.values()], status)}
    columns |= {name: values[:, None, None] for name, values in by_group.items()}
    columns |= {name: values[:, None] for name, values in by_response.items()}
    columns |= {} if estimate.penalty is None else {"penalty": estimate.penalty[:, None]}
    return assessment.tabulator.table("summary", (len(status), 1), columns)


def _by_group(assessment: Assessment) -> dict[str, Array]:
    equations, covariance = assessment.problem.equations, assessment.estimate.covariance
    frame, tally = equations.frame, assessment.problem.statistic.tally
    columns = {"n": equations.n, "rank": equations.rank, "condition_number": condition_number(equations)}
    if equations.absorbed:
        columns["n_singletons"] = np.bincount(equations.absorbed.singleton_groups, minlength=frame.group_count)
    if covariance and covariance.clusters is not None:
        columns["n_clusters"] = covariance.clusters
    dropped = np.full(frame.group_count, 0.0 if frame.groups else tally.dropped)
    for table in tally.dropped_by_group:
        dropped += assemble.group_totals(frame, table, table.count)
    return columns | {"n_dropped": dropped + columns.get("n_singletons", 0)}


def _of_the_run(assessment: Assessment, singletons: int) -> dict[str, Any]:
    plan, job, usage, tally = assessment.plan, assessment.plan.job, assessment.usage, assessment.problem.statistic.tally
    return {
        "job": job.name,
        "model_id": plan.model_id,
        "data": plan.source.description,
        "formula": job.formula,
        "filter": job.where,
        "window_start": plan.period.start,
        "as_of": plan.period.as_of,
        "estimator": job.estimator,
        "vcov": job.error_kind if assessment.estimate.covariance else None,
        "files_read": usage.files_read,
        "files_reused": sum(len(shard.files) for shard in plan.shards) - usage.files_read,
        "seconds": (datetime.now(UTC) - plan.run_time).total_seconds(),
        "version": VERSION,
        "weights": job.weights,
        "cluster": ", ".join(job.cluster or ()) or None,
        "drift_threshold": job.drift_threshold,
        "passes": usage.passes,
        "n_dropped_in_run": tally.dropped + singletons,
        "dropped_by_column": [{"column": name, "rows": rows} for name, rows in tally.dropped_by_column.items()],
    }
