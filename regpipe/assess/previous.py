"""`previous`: the last published model, on the files added since."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc

from regpipe.assess.findings import Finding, Split, not_computed, splitter_of
from regpipe.assess.judge import judged, negligible_loss
from regpipe.assess.notes import Narrator
from regpipe.maths import assemble
from regpipe.maths.arrays import Array
from regpipe.maths.coordinates import Coordinates
from regpipe.maths.linear import Linear
from regpipe.maths.regret.compare import Comparison, compare, fit_each, fixed_model_test, with_free_directions
from regpipe.maths.regret.drift import Evidence
from regpipe.maths.statistic import Statistic, merge
from regpipe.plan.history import Previous
from regpipe.plan.plan import Plan
from regpipe.scan.scan import Scanned
from regpipe.solve.saved import read_model
from regpipe.store.archive import Archive

PEERS = 60

type _Outcome = tuple[Finding, Callable[[], Split] | None]


@dataclass(frozen=True)
class _Trial:
    """The old model on the new rows. Each array is a stack of one."""

    coordinates: Coordinates
    new: Array  # the Gram matrix of the new rows
    whole: Array  # and that of all rows
    residual: Array  # of the old model
    best_residual: Array  # of the new rows' own fit
    comparison: Comparison


def previous_finding(plan: Plan, archive: Archive, scanned: Scanned) -> _Outcome:
    if not (previous := plan.previous):
        return not_computed("previous", "There is no earlier run of this model."), None
    saved = read_model(archive, previous.run_id)
    if not (saved and previous.listed and plan.source.shared):
        return not_computed("previous", f"It is not known which files are new since run {previous.run_id}."), None
    if (saved.design.layout, saved.design.numerics) != (plan.design.layout, plan.design.numerics):
        return not_computed("previous", f"Run {previous.run_id} had other columns."), None
    added, remarks = scanned.harvest.added[0] if scanned.harvest.added else None, _left_out(plan, previous)
    if not added or not added.n + added.tally.dropped:
        return not_computed("previous", "; ".join(remarks) or f"No rows were added since run {previous.run_id}."), None

    rounding, partitions = negligible_loss(scanned.system), _new_partitions(plan, previous)
    trial = _try_out(saved.model.fitted, added, scanned, rounding)
    frame = trial.coordinates.frame
    names, older = plan.design.names_by_position(frame), _older(scanned, set(partitions))
    narrator = Narrator(trial.coordinates, names, older, trial.whole, plan.job.drift_threshold)
    peers = _peers(plan, archive, previous)
    columns = judged(trial.comparison, peers, trial.new, trial.residual, [added], narrator, rounding, [remarks])
    extent = {"partition": partitions[0], "last_partition": partitions[-1], "partitions": len(set(partitions))}

    def split() -> Split:
        difference = (trial.coordinates.matrix @ (trial.residual - trial.best_residual))[:, frame.terms]
        splitter = splitter_of(names[frame.terms], frame, trial.coordinates.moments(trial.new), np.array([added.n]))
        return splitter.split("previous", difference)

    return Finding("previous", columns | extent), split if np.isfinite(trial.comparison.regret).all() else None


def _left_out(plan: Plan, previous: Previous) -> list[str]:
    """Which rows may be new to the model, and yet are not judged."""
    remarks = []
    if previous.doubtful:
        remarks.append(
            f"{previous.doubtful:,} new files are left out, since their folders lost or rewrote others "
            "and may only have been compacted"
        )
    if any(file.cut for file in plan.files):
        remarks.append("the window cuts through files, and rows that enter it from a known file are not judged")
    return remarks


def _try_out(old: Linear, added: Statistic, scanned: Scanned, rounding: Array) -> _Trial:
    # With a column for every level, the old coefficients carry over whatever the reference levels were.
    system, n, m = scanned.system, scanned.statistic.n, np.array([added.n])
    frame = replace(system.frame, references={})
    coordinates = Coordinates(frame, assemble.central_origin(frame, scanned.statistic), system.coordinates.basis)
    new, whole = (assemble.gram(frame, statistic, coordinates.origin) for statistic in (added, scanned.statistic))
    residual, freed = coordinates.residual(old.coefficients_in(frame)), 0
    if len(unseen := np.flatnonzero(frame.positions_in(replace(old.frame, references={})) < 0)):
        moved, freed = with_free_directions(new[0], residual[0], coordinates.inverse[0][:, unseen])
        residual = moved[None]
    own, rest = fit_each(frame, new), fit_each(frame, whole - new)
    comparison = compare(new, m, residual, np.array([freed]), own, rest, fit_each(frame, whole), n, rounding)
    if n - added.n <= rest.rank[0, 0]:  # a window has moved past the old rows, which Chow's test needs
        comparison = replace(comparison, p_value=fixed_model_test(comparison, own, m, rounding))
    return _Trial(coordinates, new, whole, residual, own.residual, comparison)


def _new_partitions(plan: Plan, previous: Previous) -> list[str]:
    """The partition of each new file, in order."""
    pairs = (pair for bundle in plan.bundles for pair in zip(bundle.files, bundle.digests))
    return [file.partition for file, digest in pairs if digest in previous.added]


def _older(scanned: Scanned, touched: set[str]) -> list[Statistic]:
    """What a note calls usual: the partitions without new files, or failing those, all rows."""
    parts = [part for part in scanned.harvest.parts if part.sums[0].n and part.extent.last not in touched]
    return [merge(part.sums) for part in parts] or [scanned.statistic]


def _peers(plan: Plan, archive: Archive, previous: Previous) -> list[Evidence]:
    """For each response, the `previous` rows of earlier runs. Runs that had nothing new do not count."""
    rows: dict[str, list[dict[str, Any]]] = {response: [] for response in plan.design.responses}
    for run_id in islice(archive.runs_of(plan.model_id, before=plan.run_id), 4 * PEERS):
        if regret := archive.readable_table(run_id, "regret"):
            for row in regret.filter(pc.equal(regret["kind"], "previous")).to_pylist():
                if row["n"] is not None and row["response"] in rows:
                    rows[row["response"]].append(row)
        if all(len(own) >= PEERS for own in rows.values()):
            break
    if not all(rows.values()) and (summary := archive.readable_table(previous.run_id, "summary")):
        # Without peers, the old model's own rows still say what share is usually dropped.
        counts = summary.select(["n", "n_dropped"]).slice(0, 1).to_pylist()
        rows = {response: own or counts for response, own in rows.items()}
    return [
        Evidence(*(np.array([row.get(field.name) for row in own], float) for field in fields(Evidence)))
        for own in rows.values()
    ]
