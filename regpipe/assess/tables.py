"""Each table of a run."""

import contextlib
import re
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regpipe.assess.findings import Finding, Split
from regpipe.assess.tabulator import Indexed, Tabulator
from regpipe.maths.arrays import Array
from regpipe.maths.columns.linear import Linear
from regpipe.maths.equations import assemble
from regpipe.maths.equations.normal import NormalEquations, named_references
from regpipe.maths.estimators.penalised import Path
from regpipe.maths.inference import summary as inference
from regpipe.plan.design import Design, level_names
from regpipe.plan.plan import Plan
from regpipe.scan.scan import Scanned
from regpipe.solve.estimate import Estimate
from regpipe.version import VERSION


def coefficients(
    tabulator: Tabulator, design: Design, terms: list[str], equations: NormalEquations, estimate: Estimate
) -> pa.Table:
    aliased = np.broadcast_to(estimate.aliased, equations.aliased.shape)[:, :, None] & (equations.n > 0)[:, None, None]
    values = np.where(aliased, np.nan, estimate.coefficients[:, equations.frame.terms])
    index = np.arange(len(terms))[:, None]
    columns = {
        "term": Indexed(terms, index),
        "reference": _references(design, equations),
        "estimate": values,
        "aliased": aliased,
    }
    if estimate.covariance and estimate.variances is not None:
        variances = np.where(np.isnan(values), np.nan, estimate.variances)
        columns |= inference.coefficient_tests(equations, values, variances, estimate.covariance.freedom)
    return tabulator.table("coefficients", values.shape[:2], columns)


def _references(design: Design, equations: NormalEquations) -> Indexed:
    """For each group and term, the reference levels of the term's categories, joined by colons."""
    frame, named = equations.frame, named_references(equations.frame, design.references)
    names: list[str] = []
    index = np.full((frame.group_count, frame.size, 1), -1)
    for block, span in frame.categorical:
        # A term that keeps every level is against the one that `ref` names, wherever that one is aliased.
        against = (equations.by_position(equations.aliased[:, :, None])[:, span, 0] & named[span]).any(axis=1)
        coding = zip(block.factors, block.full)
        if reduced := [f for f, full in coding if not full or (against.all() and f in design.references)]:
            distinct, which = np.unique(
                [equations.references[factor] for factor in reduced], axis=1, return_inverse=True
            )
            index[:, span] = len(names) + which.reshape(-1, 1, 1)
            names += map(":".join, zip(*(level_names(frame.levels[f][codes]) for f, codes in zip(reduced, distinct))))
    return Indexed(names, index[:, frame.terms])


def summary(tabulator: Tabulator, plan: Plan, scanned: Scanned, estimate: Estimate) -> pa.Table:
    job, equations, tally, covariance = plan.job, scanned.equations, scanned.statistic.tally, estimate.covariance
    groups = equations.frame.group_count
    status = np.zeros(groups, int)
    status[list(estimate.refusals)] = np.arange(len(estimate.refusals)) + 1
    dropped = np.full(groups, 0.0 if job.by else tally.dropped)
    for cells in scanned.statistic.dropped:
        dropped += assemble.group_totals(equations.frame, cells, cells.count)
    by_group: dict[str, Any] = {
        "n": equations.n,
        "rank": equations.rank,
        "condition_number": inference.condition_number(equations),
    }
    if equations.absorbed:
        by_group["n_singletons"] = np.bincount(equations.absorbed.singleton_groups, minlength=groups)
    if covariance and covariance.clusters is not None:
        by_group["n_clusters"] = covariance.clusters
    by_group["n_dropped"] = dropped + by_group.get("n_singletons", 0)
    by_response = inference.explained_shares(equations, estimate.rss) | (
        inference.goodness(equations, covariance) if covariance else {}
    )
    by_response = {name: np.where(np.isnan(estimate.rss), np.nan, own) for name, own in by_response.items()}
    if estimate.penalty is not None:
        by_response["penalty"] = estimate.penalty
    files = sum(len(shard.files) for shard in plan.shards)
    files_read = files if estimate.passes else scanned.files_read
    columns = {
        "job": job.name,
        "model_id": plan.model_id,
        "data": plan.source.description,
        "formula": job.formula,
        "filter": job.where,
        "window_start": plan.period.start,
        "as_of": plan.period.as_of,
        "estimator": job.estimator,
        "vcov": job.error_kind if covariance else None,
        "status": Indexed(["ok", *estimate.refusals.values()], status[:, None, None]),
        "files_read": files_read,
        "files_reused": files - files_read,
        "seconds": (datetime.now(UTC) - plan.run_time).total_seconds(),
        "version": VERSION,
        "weights": job.weights,
        "cluster": ", ".join(job.cluster or ()) or None,
        "drift_threshold": job.drift_threshold,
        "passes": scanned.passes + estimate.passes,
        "n_dropped_in_run": tally.dropped + int(np.sum(by_group.get("n_singletons", 0))),
        "dropped_by_column": [{"column": name, "rows": rows} for name, rows in tally.dropped_by_column.items()],
    }
    columns |= {name: values[:, None, None] for name, values in by_group.items()}
    return tabulator.table(
        "summary", (groups, 1), columns | {name: values[:, None] for name, values in by_response.items()}
    )


def regret(tabulator: Tabulator, findings: list[Finding]) -> pa.Table:
    tables = []
    for finding in findings:
        group = np.arange(finding.rows)[:, None] if finding.per_group else np.array(-1)
        tables.append(tabulator.table("regret", (1, finding.rows), {"kind": finding.kind, **finding.columns}, group))
    return pa.concat_tables(tables).combine_chunks()


def directions(tabulator: Tabulator, splits: list[Split]) -> pa.Table:
    tables = []
    for split in splits:
        groups, count, most = split.leading.shape
        names = pa.array(split.terms, pa.string())
        leading = [names.take(pa.array(index, mask=index < 0)) for index in split.leading.reshape(-1, most or 1).T]
        columns = {
            "kind": split.kind,
            "direction": np.arange(count)[:, None] + (split.terms[:1] != ["Intercept"]),
            "variance": split.variance,
            "regret": split.regret,
            "leading_terms": Indexed(
                pc.binary_join_element_wise(*leading, ", ", null_handling="skip"),
                np.arange(groups * count).reshape(groups, count, 1),
            ),
        }
        tables.append(tabulator.table("directions", split.regret.shape[:2], columns))
    return pa.concat_tables(tables)


def effects(tabulator: Tabulator, fitted: Linear) -> pa.Table:
    frame, tables = fitted.frame, []
    for name, lookup in zip(frame.layout.absorbed, fitted.effects):
        keys = dict(zip(lookup.factors, lookup.keys))
        level = Indexed(level_names(keys[name].levels), keys[name].codes[:, None])
        group = frame.group_of(tuple(keys[factor] for factor in frame.layout.by))[:, None]
        columns = {"effect": name, "level": level, "estimate": lookup.values}
        tables.append(tabulator.table("effects", (1, len(lookup.values)), columns, group))
    return pa.concat_tables(tables)


def path(tabulator: Tabulator, found: Path) -> pa.Table:
    chosen: Array = np.arange(len(found.loss))[:, None, None] == found.best
    columns = {
        "penalty": found.penalty,
        "loss": found.loss,
        "loss_std_error": found.loss_error,
        "nonzero": found.nonzero,
        "chosen": chosen,
    }
    return tabulator.table(
        "path", (found.loss.shape[1], len(found.loss)), {n: v.swapaxes(0, 1) for n, v in columns.items()}
    )


def groups(tabulator: Tabulator, design: Design) -> pa.Table:
    frame = tabulator.frame
    table = tabulator.table("groups", (frame.group_count, 1), {})
    index = np.tile(np.arange(frame.group_count), len(tabulator.responses))
    types = {column.name: column.type for column in design.columns}
    for name, labels in zip(frame.layout.by, frame.groups):
        values = _in_own_type(labels.levels, types[name]).take(labels.codes[index])
        table = table.append_column(f"{name}_" if name in table.column_names else name, values)
    return table


def _in_own_type(levels: Array, stored: str) -> pa.Array:
    """Labels are widened while they are merged. Narrow them again where every file's values allow."""
    values = pa.array(level_names(levels) if levels.dtype == object else levels)
    if pa.types.is_timestamp(values.type) and (zone := re.search(r"tz=(.*)]", stored)):
        return values.cast(pa.timestamp(values.type.unit, zone[1]))
    with contextlib.suppress(ValueError):
        if decimal := re.fullmatch(r"decimal\d+\((\d+), (\d+)\)", stored):
            return values.cast(pa.string()).cast(pa.decimal128(int(decimal[1]), int(decimal[2])))
        if re.fullmatch(r"u?int\d+", stored):
            return values.cast(pa.type_for_alias(stored))
    return values
