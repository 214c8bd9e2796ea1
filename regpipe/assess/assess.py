"""From a solution to the run that a user gets."""

from functools import partial
from importlib import import_module

from regpipe.assess.assessment import Assessment
from regpipe.assess.regret import find_regret
from regpipe.assess.run import HeldRun, Run
from regpipe.assess.tabulator import Tabulator
from regpipe.formula.design import Design
from regpipe.maths.prediction.model import build_model
from regpipe.plan.plan import Plan
from regpipe.scan.scan import Usage
from regpipe.solve.solve import Solution
from regpipe.store.models import FittedModel
from regpipe.store.tables import SCHEMAS


def assess(plan: Plan, solution: Solution, usage: Usage) -> Run:
    problem, estimate, frame = solution.problem, solution.estimate, solution.problem.equations.frame
    terms = plan.design.term_names(frame)
    findings, departures = find_regret(plan, problem, estimate, terms)
    tabulator = Tabulator(plan.run_id, plan.run_time, plan.design.responses, frame)
    assessment = Assessment(plan, usage, problem, estimate, terms, findings, departures, tabulator)
    tables = {name: import_module(f"regpipe.assess.tables.{name}").build(assessment) for name in SCHEMAS}
    return HeldRun(plan.run_id, tables, partial(_fitted, plan.design, solution))


def _fitted(design: Design, solution: Solution) -> FittedModel:
    problem, estimate = solution.problem, solution.estimate
    model = build_model(problem.equations, problem.statistic, estimate.coefficients, estimate.covariance)
    return FittedModel(design, model)
