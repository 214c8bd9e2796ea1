"""Scan until the sums are accurate. Most data takes one pass."""

from dataclasses import dataclass, replace

import numpy as np

from regpipe.errors import DataError
from regpipe.maths.arrays import ROUNDOFF
from regpipe.maths.columns.frame import Frame
from regpipe.maths.equations import assemble
from regpipe.maths.equations.coordinates import wide_frame
from regpipe.maths.equations.digits import Digits
from regpipe.maths.equations.normal import NormalEquations, normal_equations
from regpipe.maths.equations.precision import Precision
from regpipe.maths.equations.preconditioner import Preconditioner
from regpipe.maths.estimators.penalised import FOLDS
from regpipe.maths.statistic import Statistic, merge
from regpipe.plan.design import Design
from regpipe.plan.plan import Plan
from regpipe.scan.harvest import Harvest, Sums
from regpipe.scan.passes import first_pass
from regpipe.scan.runners import Runner

MAX_REFINEMENTS = 6

_SMALLEST = 1e-120


@dataclass(frozen=True)
class Scanned:
    statistic: Statistic
    row_folds: Sums
    harvest: Harvest
    digits: Digits
    files_read: int
    passes: int
    stored: frozenset[str]  # what the cache must keep for the next run

    @property
    def equations(self) -> NormalEquations:
        return self.digits.equations

    def after(self, earlier: Scanned, keeping: frozenset[str] = frozenset()) -> Scanned:
        """With the cost of an earlier attempt counted in."""
        files_read, passes = max(self.files_read, earlier.files_read), self.passes + earlier.passes
        return replace(self, files_read=files_read, passes=passes, stored=self.stored | keeping)


def scan(plan: Plan, runner: Runner) -> Scanned:
    runner.require_within_reach(plan.shards[0].files[0].location, *([plan.cache.scratch] if plan.cache else []))
    scanned = _scan_accurately(plan, runner)
    filled = sum(part.sums[0].n > 0 for part in scanned.harvest.parts)
    if plan.job.cross_validates and plan.row_folds == 1 and filled < FOLDS:  # `where` or nulls emptied the others
        scanned = _scan_accurately(replace(plan, row_folds=FOLDS), runner).after(scanned, keeping=scanned.stored)
    if not scanned.equations.n.any():
        rows = scanned.statistic.n
        raise DataError(f"There are no rows to fit: all {rows:,} are singletons, alone in an absorbed level.")
    return scanned


def _scan_accurately(plan: Plan, runner: Runner) -> Scanned:
    """An earlier run's preconditioner is tried first. If it no longer serves, the way on is that of a fresh fit."""
    key = f"{plan.scan_id.hex()}.basis"

    def attempt(preconditioner: Preconditioner | None, inherited: bool = False) -> Scanned:
        done = first_pass(plan, runner, preconditioner)
        statistic = merge(done.total)
        _require_rows(plan, statistic)
        plan.design.require_within_limit(statistic)
        _require_squares(plan.design, statistic)
        frame = plan.design.frame(statistic)
        digits = _inherit(plan.design, frame, statistic, preconditioner) if inherited and preconditioner else None
        digits = digits or _solve(plan.design, frame, statistic, preconditioner)
        return Scanned(statistic, done.total, done.harvest, digits, done.files_read, 1, done.keys | {key})

    scanned = attempt(plan.cache.get(key, Preconditioner) if plan.cache else None, inherited=True)
    for _ in range(MAX_REFINEMENTS):
        if not scanned.digits.doubtful.any():
            break
        better = scanned.digits.better_preconditioner()
        if plan.cache:
            plan.cache.put(key, better)
        scanned = attempt(better).after(scanned)
    return scanned


def _inherit(design: Design, frame: Frame, statistic: Statistic, earlier: Preconditioner) -> Digits:
    if earlier.suits(frame, assemble.profile(wide_frame(frame, earlier), statistic).typical_size):
        digits = _solve(design, frame, statistic, earlier)
        if not digits.doubtful.any():
            return digits
    return _solve(design, frame, statistic, earlier.unused())


def _solve(design: Design, frame: Frame, statistic: Statistic, preconditioner: Preconditioner | None) -> Digits:
    tally = statistic.tally
    computed = np.array([numeric.operation != "column" for numeric in design.numerics])
    converted = np.array([numeric.text in tally.converted for numeric in design.numerics])
    roundoff = np.array([tally.roundoff.get(numeric.text, ROUNDOFF) for numeric in design.numerics])
    precision = Precision(roundoff, converted & ~computed, computed, tally.least_weight)
    return Digits(normal_equations(frame, statistic, preconditioner, precision, design.references))


def _require_squares(design: Design, statistic: Statistic) -> None:
    cells, plain = statistic.table(design.layout.by), slice(design.layout.plain)
    means, spreads = np.abs(cells.means()[:, plain]), np.sqrt(cells.squares()[:, plain])
    for column in np.flatnonzero(((means > 0) & (np.maximum(means, spreads) < _SMALLEST)).any(axis=0)):
        raise DataError(f"{design.numerics[column].text} is under {_SMALLEST:g}, too small to square. Rescale it.")


def _require_rows(plan: Plan, statistic: Statistic) -> None:
    if statistic.n:
        return
    tally = statistic.tally
    columns = ", ".join(f"{name} {count:,}" for name, count in tally.dropped_by_column.items())
    fates = [
        (tally.filtered, f"were left out by {'`where`' if not plan.job.window else '`where` or `window`'}"),
        (tally.dropped, f"had a missing value ({columns})"),
        (tally.weightless, "had a weight of zero"),
    ]
    raise DataError(f"There are no rows to fit: {'; '.join(f'{count:,} {fate}' for count, fate in fates if count)}.")
