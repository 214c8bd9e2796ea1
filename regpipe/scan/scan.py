"""Scan until the sums are accurate. Most data takes one pass."""

from dataclasses import dataclass

import numpy as np

from regpipe.errors import DataError
from regpipe.maths.arrays import ROUNDOFF
from regpipe.maths.basis import Basis
from regpipe.maths.statistic import Statistic, merge
from regpipe.maths.system import System, build_system
from regpipe.plan.plan import Plan
from regpipe.scan.harvest import Harvest, Sums
from regpipe.scan.passes import first_pass
from regpipe.scan.runners import Runner

MAX_PASSES = 4
# Integers past 2⁵³ are rounded. That is harmless while their range is this many times the rounding.
_DISTINCT_ENOUGH = 1e9


@dataclass(frozen=True)
class Scanned:
    statistic: Statistic
    row_folds: Sums
    harvest: Harvest
    system: System
    files_read: int
    passes: int
    stored: frozenset[str]  # what the shelf must keep for the next run


def scan(plan: Plan, runner: Runner) -> Scanned:
    design, shelf, basis_key = plan.design, plan.shelf, f"{plan.scan_id.hex()}.basis"
    runner.require_within_reach(plan.bundles[0].files[0].location, *([shelf.scratch] if shelf else []))
    basis, passes, files_read = shelf.get(basis_key, Basis) if shelf else None, 0, 0
    while True:
        done = first_pass(plan, runner, basis)
        passes, files_read = passes + 1, max(files_read, done.files_read)
        statistic = merge(done.total)
        _require_usable(plan, statistic)
        frame = design.frame(statistic)
        if basis and not basis.suits(frame):
            basis = None
            if shelf:
                shelf.put(basis_key, None)
            continue
        roundoff = np.array([statistic.tally.roundoff.get(numeric.text, ROUNDOFF) for numeric in design.numerics])
        system = build_system(frame, statistic, basis, roundoff)
        if system.is_accurate() or passes >= MAX_PASSES:
            break
        basis = system.better_basis()
        if shelf:
            shelf.put(basis_key, basis)
    if not system.n.any():
        raise DataError(f"There are no rows to fit: all {statistic.n:,} are singletons, alone in an absorbed level.")
    return Scanned(statistic, done.total, done.harvest, system, files_read, passes, done.keys | {basis_key})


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
