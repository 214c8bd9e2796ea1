"""From a comparison to columns of the `regret` table, with drift flags and notes."""

from dataclasses import asdict, fields

import numpy as np

from regpipe.assess.notes import Narrator
from regpipe.maths.arrays import ROUNDOFF, Array
from regpipe.maths.equations.normal import NormalEquations
from regpipe.maths.regret.compare import Comparison
from regpipe.maths.regret.drift import Evidence, find_drift
from regpipe.maths.statistic import Statistic


def negligible_loss(equations: NormalEquations, summing_noise: Array) -> Array:
    """For each response, a mean squared error that rounding alone can give: in the inputs, β and the sums."""
    inputs = equations.factorisation.floor[0, equations.response_rows]
    coefficients = (ROUNDOFF * equations.sizes[0, equations.response_rows]) ** 2
    return 100 * (inputs + coefficients) / equations.n[0] + summing_noise + 1e-300


def judged(
    comparison: Comparison,
    peers: list[Evidence] | None,
    stack: Array,
    residuals: Array,
    statistics: list[Statistic],
    narrator: Narrator,
    rounding: Array,
    remarks: list[list[str]],
) -> dict[str, Array]:
    """A comparison's columns, with drift flags and notes. Without `peers`, the rows are each other's."""
    n, dropped = np.array([own.n for own in statistics]), np.array([own.tally.dropped for own in statistics])
    flags, notes = np.zeros(comparison.loss.shape, bool), np.empty(comparison.loss.shape, object)

    def has_flat_term(index: int) -> bool:
        return bool(narrator.flat_terms(statistics[index]))

    for response in range(len(rounding)):
        own = Evidence(n, dropped, *(getattr(comparison, field.name)[:, response] for field in fields(Evidence)[2:]))
        drift = find_drift(
            own, peers[response] if peers else own, narrator.threshold, rounding[response], has_flat_term
        )
        flags[:, response] = drift.flagged
        for index, statistic in enumerate(statistics):
            at, said = (index, response), []
            if flags[at]:
                said = narrator.note(drift, comparison, at, statistic, stack[index], residuals[index])
            if n[index] and np.isnan(comparison.loss[at]):
                alone = n[index] == n.sum()
                said.append("the other partitions have no rows" if alone else "the fit on the others did not converge")
            elif np.isnan(comparison.regret[at]):
                said += ["too few rows to fit on their own"] if n[index] or not said else []
            elif freed := int(comparison.freed[at]):
                said.append(f"{freed} unseen level{'s' * (freed != 1)} fitted freely")
            notes[at] = "; ".join(said + remarks[index]) or None
    numbers = {name: values for name, values in asdict(comparison).items() if name != "freed"}
    return numbers | {"n": n[:, None], "n_dropped": dropped[:, None], "drift": flags, "note": notes}
