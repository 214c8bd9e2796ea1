"""Mean regret by Monte Carlo, through the statistics and solvers that fit real data. Each training set is a group."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pyarrow as pa

from regpipe.limits import require_memory
from regpipe.maths.arrays import Array, quadratic
from regpipe.maths.columns.frame import Frame
from regpipe.maths.columns.labels import Labels
from regpipe.maths.columns.layout import Layout
from regpipe.maths.columns.rows import Rows
from regpipe.maths.equations.normal import NormalEquations, normal_equations
from regpipe.maths.estimators.shortcuts import assumed_diagonal, assumed_identity, solve_assumed
from regpipe.maths.statistic import gram_groupings, summarise
from regpipe.options import Study
from regpipe.synthetic.designs import Population

DESIGNS = {
    "signs": ("signs", 0.0),
    "gaussian": ("gaussian", 0.0),
    "correlated": ("gaussian", 0.7),
    "sparse": ("sparse", 0.0),
}

_VALUES_AT_ONCE = 2**22
_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("design", "estimator")]
    + [(name, pa.int64()) for name in ("p", "n", "repeats")]
    + [(name, pa.float64()) for name in ("mean_regret", "std_error", "closed_form", "p_over_n", "bound")]
)


def measure(study: Study, design: str) -> pa.Table:
    """A row for each estimator, p and n. `bound` is B²p/n, where y is bounded and Σ is as the estimator assumes."""
    rows = []
    for p, n in product(study.terms, study.rows):
        population = Population(DESIGNS[design][0], p, DESIGNS[design][1])
        estimators = [name for name in dict.fromkeys(study.estimators) if _applies(name, population, n)]
        random = np.random.default_rng([study.seed, list(DESIGNS).index(design), p, n])
        regrets: dict[str, list[Array]] = {name: [] for name in estimators}
        for equations in _training_sets(population, n, study.repeats, random) if estimators else ():
            for name, found in regrets.items():
                error = _estimate(name, equations, population)[:, equations.frame.terms] - population.beta[:, None]
                found.append(quadratic(population.sigma, error)[:, 0])
        for name, found in regrets.items():
            regret = np.concatenate(found)
            bound = population.largest_response**2 * p / n if name != "ols" else np.nan
            error = regret.std(ddof=1) / np.sqrt(len(regret))
            numbers = (regret.mean(), error, population.expected_regret(name, n), p / n, bound)
            rows.append((design, name, p, n, len(regret), *(float(v) if np.isfinite(v) else None for v in numbers)))
    return pa.Table.from_pylist([dict(zip(_SCHEMA.names, row)) for row in rows], _SCHEMA)


def _applies(estimator: str, population: Population, n: int) -> bool:
    if population.design == "sparse":
        return estimator == "orthonormal"
    if estimator == "ols":
        return n > population.terms + 3  # or the regret has no variance
    return estimator == "orthogonal" or not population.correlation


def _estimate(estimator: str, equations: NormalEquations, population: Population) -> Array:
    if estimator == "ols":
        return equations.least_squares()
    guess = (assumed_identity if estimator == "orthonormal" else assumed_diagonal)(equations.frame, equations.moments)
    return solve_assumed(
        equations.frame, equations.moments, population.sigma[None] if population.correlation else guess
    )


def _training_sets(
    population: Population, n: int, repeats: int, random: np.random.Generator
) -> Iterator[NormalEquations]:
    layout = Layout.numeric(population.terms, intercept=False, by=("repeat",))
    require_memory(32 * n * layout.columns, f"A training set of {n:,} rows")
    step = max(1, _VALUES_AT_ONCE // (max(n, layout.columns) * layout.columns))
    for start in range(0, repeats, step):
        sets = np.arange(min(step, repeats - start))
        rows = Rows(n * len(sets), population.draw(random, n * len(sets)), {"repeat": Labels(sets, sets.repeat(n))})
        yield normal_equations(
            Frame(layout, {}, {}, (Labels(sets, sets),)), summarise(layout, gram_groupings(layout), rows)
        )
