"""`previous`: the last published model, on the files added since."""

from collections.abc import Callable
from dataclasses import fields, replace
from itertools import islice

import numpy as np

from regpipe.assess.findings import Finding, Split, not_computed, splitter_of
from regpipe.assess.notes import Narrator
from regpipe.assess.partitions import judged, negligible_loss
from regpipe.maths import assemble
from regpipe.maths.coordinates import Coordinates
from regpipe.maths.regret.compare import compare, fit_each, with_free_directions
from regpipe.maths.regret.drift import Evidence
from regpipe.maths.statistic import merge
from regpipe.plan.plan import Plan
from regpipe.scan.scan import Scanned
from regpipe.solve.saved import read_model
from regpipe.store.archive import Archive

PEERS = 60

_Outcome = tuple[Finding, Callable[[], Split] | None]


def previous_finding(plan: Plan, archive: Archive, scanned: Scanned) -> _Outcome:
    previous = plan.previous
    if not previous:
        return not_computed("previous", "There is no earlier run of this model."), None
    remarks = []
    if previous.doubtful:
        remarks.append(
            f"{previous.doubtful:,} new files are left out, since their folders lost or rewrote others "
            "and may only have been compacted"
        )
    saved = read_model(archive, previous.run_id)
    if not (saved and previous.listed and plan.source.shared):
        return not_computed("previous", f"It is not known which files are new since run {previous.run_id}."), None
    if (saved.design.layout, saved.design.numerics) != (plan.design.layout, plan.design.numerics):
        return not_computed("previous", f"Run {previous.run_id} had other columns."), None
    added = scanned.harvest.added[0] if scanned.harvest.added else None
    if not added or not added.n + added.tally.dropped:
        return not_computed("previous", "; ".join(remarks) or f"No rows were added since run {previous.run_id}."), None

    # With a column for every level, the old coefficients carry over whatever the reference levels were.
    system, old = scanned.system, saved.model.fitted
    frame = replace(system.frame, references={})
    coordinates = Coordinates(frame, assemble.central_origin(frame, scanned.statistic), system.coordinates.basis)
    new, whole = (assemble.gram(frame, statistic, coordinates.origin) for statistic in (added, scanned.statistic))
    model = residual = coordinates.residual(old.coefficients_in(frame))
    unseen = np.flatnonzero(frame.positions_in(replace(old.frame, references={})) < 0)
    freed = 0
    if len(unseen):
        moved, freed = with_free_directions(new[0], model[0], coordinates.inverse[0][:, unseen])
        residual = moved[None]
    own, rest, rounding = fit_each(frame, new), whole - new, negligible_loss(system)
    rest_fit, whole_fit = fit_each(frame, rest), fit_each(frame, whole)
    m = np.array([added.n])
    comparison = compare(new, m, residual, np.array([freed]), own, rest_fit, whole_fit, scanned.statistic.n, rounding)
    terms = plan.design.term_names(frame)
    names = ["Intercept"] * frame.terms.start + terms + plan.design.responses
    partitions = [
        f.partition for b in plan.bundles for f, digest in zip(b.files, b.digests) if digest in previous.added
    ]
    parts, touched = [part for part in scanned.harvest.parts if part.sums[0].n], set(partitions)
    older = [merge(part.sums) for part in parts if part.extent.last not in touched] or [scanned.statistic]
    narrator = Narrator(coordinates, names, older, whole, plan.job.drift_threshold)
    columns = judged(comparison, _peers(plan, archive), new, residual, [added], narrator, rounding, [remarks])
    label = partitions[0] if partitions[0] == partitions[-1] else f"{partitions[0]} … {partitions[-1]}"

    def split() -> Split:
        difference = (coordinates.matrix @ (residual - own.residual))[:, frame.terms]
        return splitter_of(terms, frame, coordinates.moments(new), m).split("previous", difference)

    return Finding("previous", columns | {"partition": label}), split if np.isfinite(comparison.regret).all() else None


def _peers(plan: Plan, archive: Archive) -> list[Evidence]:
    """For each response, the `previous` rows of earlier runs. Runs that had nothing new do not count."""
    rows: dict[str, list[list[float | None]]] = {response: [] for response in plan.design.responses}
    columns = [field.name for field in fields(Evidence)]
    for run_id in islice(archive.runs_of(plan.model_id, before=plan.run_id), 4 * PEERS):
        for row in archive.rows(run_id, "regret", kind="previous"):
            if row["n"] is not None and row["response"] in rows:
                rows[row["response"]].append([row[name] for name in columns])
        if all(len(own) >= PEERS for own in rows.values()):
            break
    return [Evidence(*np.array(own, float).reshape(-1, len(columns)).T) for own in rows.values()]
