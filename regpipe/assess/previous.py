"""`previous`: the last published model, on the files added since."""

from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc

from regpipe.assess.findings import Departure, Finding, SecondMoment, not_computed
from regpipe.assess.judge import judged, negligible_loss
from regpipe.assess.notes import Narrator
from regpipe.convert import to_rows, to_scalar
from regpipe.maths.arrays import Array, diagonal, outer, ratio
from regpipe.maths.columns.linear import Linear
from regpipe.maths.equations import assemble
from regpipe.maths.equations.centring import Centring
from regpipe.maths.equations.coordinates import Coordinates, wide_frame
from regpipe.maths.equations.orthogonalise import SUM_NOISE
from regpipe.maths.reduction.slices import Slices
from regpipe.maths.regret.compare import Comparison, compare, fit_each, fixed_model_test, with_free_directions
from regpipe.maths.regret.drift import Evidence
from regpipe.maths.statistic import Statistic
from regpipe.plan.history import Previous
from regpipe.plan.plan import Plan
from regpipe.solve.problem import Problem
from regpipe.store.archive import Archive

PEERS = 60

# Past these, the old rows' sums have cancelled against the new ones', or are too noisy beside them for Chow's test.
_LEAST_OLD_SHARE = 1e-6
_MOST_NOISE_RATIO = 100


@dataclass(frozen=True)
class _Trial:
    """The old model on the new rows. Each array is a stack of one."""

    coordinates: Coordinates
    new: Array  # the Gram matrix of the new rows
    whole: Array  # and that of all rows
    residual: Array  # of the old model
    best_residual: Array  # of the new rows' own fit
    comparison: Comparison
    rounding: Array  # a negligible loss


def previous_finding(plan: Plan, archive: Archive, problem: Problem) -> tuple[Finding, Departure | None]:
    if not (previous := plan.previous):
        return not_computed("previous", "There is no earlier run of this model."), None
    earlier = archive.model(previous.run_id)
    if not (earlier and previous.listed and plan.source.shared):
        return not_computed("previous", f"It is not known which files are new since run {previous.run_id}."), None
    if (earlier.design.layout, earlier.design.numerics) != (plan.design.layout, plan.design.numerics):
        return not_computed("previous", f"Run {previous.run_id} had other columns."), None
    added = problem.slices.pooled(lambda label: "added" if label.added else None).get("added")
    remarks = _left_out(plan, previous)
    if not added or not added.n + added.tally.dropped:
        return not_computed("previous", "; ".join(remarks) or f"No rows were added since run {previous.run_id}."), None

    trial, partitions = _try_out(earlier.model.fitted, added, problem), _new_partitions(plan, previous)
    frame = trial.coordinates.frame
    names, older = plan.design.names_by_position(frame), _older(problem.slices)
    narrator = Narrator(trial.coordinates, names, older, trial.whole, plan.job.drift_threshold)
    peers = _peers(plan, archive, previous)
    columns = judged(trial.comparison, peers, trial.new, trial.residual, [added], narrator, trial.rounding, [remarks])
    covered = {"partition": partitions[0], "last_partition": partitions[-1], "partitions": len(set(partitions))}

    finding = Finding("previous", columns | covered)
    if not np.isfinite(trial.comparison.regret).all():
        return finding, None
    difference = (trial.coordinates.z_in_x @ (trial.residual - trial.best_residual))[:, frame.terms]
    sigma = SecondMoment.of(names[frame.terms], frame, trial.coordinates.moments(trial.new), np.array([added.n]))
    return finding, Departure("previous", sigma, difference)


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


def _try_out(old: Linear, added: Statistic, problem: Problem) -> _Trial:
    # With a column for every level, the old coefficients carry over whatever the reference levels were.
    equations, n, m = problem.equations, problem.statistic.n, np.array([added.n])
    frame, preconditioner = replace(equations.frame, references={}), equations.coordinates.preconditioner
    centring, wide = Centring(frame), wide_frame(frame, preconditioner)

    def about(statistic: Statistic) -> Coordinates:
        return Coordinates(centring, assemble.profile(wide, statistic).mean, preconditioner)

    # About the new rows' own means, which no fault in the old ones can drag away.
    overall = about(problem.statistic)
    coordinates = about(added) if added.n else overall
    counted = np.ones(frame.size)  # what is left of an aliased number is rounding, which must explain nothing
    counted[frame.plain] = equations.padded(~equations.aliased[:, :, None])[0, equations.frame.plain, 0]
    counted[frame.responses] = 1

    def gram(own: Coordinates, statistic: Statistic) -> Array:
        return own.gram(statistic) * outer(counted, counted)

    new, residual, freed = gram(coordinates, added), coordinates.residual(old.coefficients_in(frame)), 0
    if len(unseen := np.flatnonzero(frame.positions_in(replace(old.frame, references={})) < 0)):
        centred = coordinates.x_in_z[0][:, unseen] @ coordinates.z_in_x[0][np.ix_(unseen, unseen)]  # the same span
        moved, freed = with_free_directions(new[0], residual[0], centred)
        residual = moved[None]
    rounding = negligible_loss(equations, SUM_NOISE * ratio(diagonal(new)[0] @ residual[0] ** 2, m, 0))
    whole = gram(overall, problem.statistic)
    older = whole - gram(overall, added)
    own, rest = fit_each(frame, new), fit_each(frame, older)
    comparison = compare(new, m, residual, np.array([freed]), own, rest, fit_each(frame, whole), n, rounding)
    intact = (diagonal(older) >= _LEAST_OLD_SHARE * diagonal(whole))[0, frame.plain].all()
    alike = ratio(rest.rss, n - m - rest.rank) <= _MOST_NOISE_RATIO * (ratio(own.rss, m - own.rank) + rounding)
    p_value = np.where(intact & alike, comparison.p_value, fixed_model_test(comparison, own, m, rounding))
    comparison = replace(comparison, p_value=p_value)
    return _Trial(coordinates, new, gram(coordinates, problem.statistic), residual, own.residual, comparison, rounding)


def _new_partitions(plan: Plan, previous: Previous) -> list[str]:
    """The partition of each new file, in order."""
    pairs = (pair for shard in plan.shards for pair in zip(shard.files, shard.digests))
    return [file.partition for file, digest in pairs if digest in previous.added]


def _older(slices: Slices[Statistic]) -> list[Statistic]:
    """What a note calls usual: the partitions without new files, or failing those, all rows."""
    touched = {label.partition for label in slices.states if label.added}
    others = slices.pooled(lambda label: None if label.partition in touched else label.partition)
    return [statistic for statistic in others.values() if statistic.n] or [slices.total]


def _peers(plan: Plan, archive: Archive, previous: Previous) -> list[Evidence]:
    """For each response, the `previous` rows of earlier runs. Runs that had nothing new do not count."""
    rows: dict[str, list[dict[str, Any]]] = {response: [] for response in plan.design.responses}
    for run_id in islice(archive.runs_of(plan.model_id, before=plan.run_id), 4 * PEERS):
        if regret := archive.readable_table(run_id, "regret"):
            for row in to_rows(regret.filter(pc.equal(regret["kind"], to_scalar("previous")))):
                if row["n"] is not None and row["response"] in rows:
                    rows[row["response"]].append(row)
        if all(len(own) >= PEERS for own in rows.values()):
            break
    if not all(rows.values()):
        fitted = _fitted_rows(archive, previous.run_id)
        rows = {response: own or fitted.get(response, []) for response, own in rows.items()}
    return [
        Evidence(*(np.array([row.get(field.name) for row in own], float) for field in fields(Evidence)))
        for own in rows.values()
    ]


def _fitted_rows(archive: Archive, run_id: str) -> dict[str, list[dict[str, Any]]]:
    """Without peers, the old model's own rows still say what loss is usual, and what share is usually dropped."""
    summary, regret = (archive.readable_table(run_id, name) for name in ("summary", "regret"))
    rows = regret.select(["response", "kind", "loss"]).to_pylist() if regret else []
    losses = {row["response"]: row["loss"] for row in rows if row["kind"] in ("expected", "estimator")}
    counts = summary.select(["response", "n", "n_dropped"]).to_pylist() if summary else []
    return {row["response"]: [row | {"loss": losses.get(row["response"])}] for row in counts}
