"""All that is known of a run, from which its tables are built."""

from dataclasses import dataclass

from regpipe.assess.findings import Departure, Finding
from regpipe.assess.tabulator import Tabulator
from regpipe.plan.plan import Plan
from regpipe.scan.scan import Usage
from regpipe.solve.estimate import Estimate
from regpipe.solve.problem import Problem


@dataclass(frozen=True)
class Assessment:
    plan: Plan
    usage: Usage
    problem: Problem
    estimate: Estimate
    terms: list[str]
    findings: list[Finding]
    departures: list[Departure]
    tabulator: Tabulator
