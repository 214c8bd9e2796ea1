"""Scan until the sums are accurate. Most data takes one pass."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from regpipe.errors import DataError
from regpipe.maths.arrays import ROUNDOFF
from regpipe.maths.basis import Basis
from regpipe.maths.estimators.penalised import FOLDS
from regpipe.maths.statistic import Statistic, merge
from regpipe.maths.system import System, build_system
from regpipe.plan.plan import Plan
from regpipe.scan.harvest import Harvest, Sums
from regpipe.scan.passes import first_pass
from regpipe.scan.runners import Runner

MAX_REFINEMENTS = 3
# Integers past 2⁵³ are rounded. That is harmless while their range is this many times the rounding.
_DISTINCT_ENOUGH = 1e9

log = logging.getLogger("regpipe")


@dataclass(frozen=True)
class Scanned:
    statistic: Statistic
    row_folds: Sums
    harvest: Harvest
    system: System
    files_read: int
    passes: int
    stored: frozenset[str]  # what the shelf must keep for the next run

    def after(self, earlier: Scanned, keeping: frozenset[str] = frozenset()) -> Scanned:
        """With the cost of an earlier attempt counted in."""
        files_read, passes = max(self.files_read, earlier.files_read), self.passes + earlier.passes
        return replace(self, files_read=files_read, passes=passes, stored=self.stored | keeping)


def scan(plan: Plan, runner: Runner) -> Scanned:
    runner.require_within_reach(plan.bundles[0].files[0].location, *([plan.shelf.scratch] if plan.shelf else []))
    scanned = _scan_accurately(plan, runner)
    filled = sum(part.sums[0].n > 0 for part in scanned.harvest.parts)
    if plan.job.cross_validates and plan.row_folds == 1 and filled < FOLDS:  # `where` or nulls emptied the others
        scanned = _scan_accurately(replace(plan, row_folds=FOLDS), runner).after(scanned, keeping=scanned.stored)
    if not scanned.system.n.any():
        rows = scanned.statistic.n
        raise DataError(f"There are no rows to fit: all {rows:,} are singletons, alone in an absorbed level.")
    return scanned


def _scan_accurately(plan: Plan, runner: Runner) -> Scanned:
    """An earlier run's basis is tried first. If it no longer serves, the way on is that of a fresh fit."""
    key = f"{plan.scan_id.hex()}.basis"

    def attempt(basis: Basis | None) -> Scanned:
        done = first_pass(plan, runner, basis)
        statistic = merge(done.total)
        _require_usable(plan, statistic)
        frame = plan.design.frame(statistic)
        units = [statistic.tally.roundoff.get(numeric.text, ROUNDOFF) for numeric in plan.design.numerics]
        system = build_system(frame, statistic, basis if basis and basis.suits(frame) else None, np.array(units))
        return Scanned(statistic, done.total, done.harvest, system, done.files_read, 1, done.keys | {key})

    def remembered(basis: Basis | None) -> Basis | None:
        if plan.shelf:
            plan.shelf.put(key, basis)
        return basis

    earlier = plan.shelf.get(key, Basis) if plan.shelf else None
    scanned = attempt(earlier)
    if earlier and not _still_serves(earlier, scanned.system):
        scanned = attempt(remembered(None)).after(scanned)
    for _ in range(MAX_REFINEMENTS):
        if scanned.system.is_accurate():
            return scanned
        scanned = attempt(remembered(scanned.system.better_basis())).after(scanned)
    if not scanned.system.is_accurate():
        log.warning("The terms are so nearly collinear that the estimates may have few correct digits. Use fewer.")
    return scanned


def _still_serves(basis: Basis, system: System) -> bool:
    moments = system.moments
    mean = np.where(system.n[:, None] > 0, moments.mean, np.nan)
    return basis.suits(system.frame) and basis.is_near(system.frame, mean, moments.variance) and system.is_accurate()


def _require_usable(plan: Plan, statistic: Statistic) -> None:
    tally = statistic.tally
    if not statistic.n:
        columns = ", ".join(f"{name} {count:,}" for name, count in tally.dropped_by_column.items())
        fates = [
            (tally.filtered, f"were left out by {'`where`' if not plan.job.window else '`where` or `window`'}"),
            (tally.dropped, f"had a missing value ({columns})"),
            (tally.weightless, "had a weight of zero"),
        ]
        raise DataError(
            f"There are no rows to fit: {'; '.join(f'{count:,} {fate}' for count, fate in fates if count)}."
        )
    plan.design.require_within_limit(statistic)
    for column in plan.design.columns if plan.design.layout.blocks else ():  # a mean alone is right regardless
        low, high = tally.ranges.get(column.name, (0, 0))
        size, exact = max(-low, high), not column.type.endswith(("float", "double")) and column.kind == "number"
        if exact and size >= 2**53 and high - low < _DISTINCT_ENOUGH * ROUNDOFF * size:
            raise DataError(
                f"The integers in {column.name!r} are near {size:.4g}, too close together for float64 to tell apart. "
                f"Subtract an offset when writing them, or use them as labels with C({column.name})."
            )
