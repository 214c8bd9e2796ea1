"""From an estimate to the run that a user gets."""

from collections.abc import Callable
from functools import cache

import pyarrow as pa

from regpipe.assess import tables
from regpipe.assess.regret import find_regret
from regpipe.assess.run import Run
from regpipe.assess.tabulator import Tabulator
from regpipe.maths.prediction.model import build_model
from regpipe.plan.plan import Plan
from regpipe.scan.scan import Scanned
from regpipe.solve.estimate import Estimate
from regpipe.solve.saved import SavedModel


def assess(plan: Plan, scanned: Scanned, estimate: Estimate) -> Run:
    design, equations = plan.design, scanned.equations
    terms = design.term_names(equations.frame)
    tabulator = Tabulator(plan.run_id, plan.run_time, design.responses, equations.frame)
    findings, splits = find_regret(plan, scanned, estimate, terms)

    @cache
    def saved() -> SavedModel:
        return SavedModel(design, build_model(equations, scanned.statistic, estimate.coefficients, estimate.covariance))

    ready = {
        "coefficients": tables.coefficients(tabulator, design, terms, equations, estimate),
        "regret": tables.regret(tabulator, findings),
        "summary": tables.summary(tabulator, plan, scanned, estimate),
    }
    on_demand: dict[str, Callable[[], pa.Table | None]] = {
        "directions": lambda: tables.directions(tabulator, [split() for split in splits]),
        "groups": lambda: tables.groups(tabulator, design) if design.layout.by else None,
        "effects": lambda: tables.effects(tabulator, saved().model.fitted) if design.layout.absorbed else None,
        "path": lambda: tables.path(tabulator, estimate.path) if estimate.path else None,
    }
    return Run(plan.run_id, cache(lambda name: ready[name] if name in ready else on_demand[name]()), saved)
