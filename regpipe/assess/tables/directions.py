"""A row for each kind of regret and principal direction of Σ."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regpipe.assess.assessment import Assessment
from regpipe.assess.findings import Departure
from regpipe.assess.tabulator import Indexed, Tabulator
from regpipe.convert import to_arrow, to_scalar
from regpipe.maths.columns.frame import CONSTANT
from regpipe.maths.regret.directions import Directions


def build(assessment: Assessment) -> partial[pa.Table]:
    """It takes an eigendecomposition, so it waits until it is read or published."""
    return partial(_table, assessment.tabulator, assessment.departures)


def _table(tabulator: Tabulator, departures: list[Departure]) -> pa.Table:
    sigmas = dict.fromkeys(departure.sigma for departure in departures)
    directions = {sigma: Directions(sigma.covariance) for sigma in sigmas}
    return pa.concat_tables([_rows(tabulator, own, directions[own.sigma]) for own in departures])


def _rows(tabulator: Tabulator, departure: Departure, directions: Directions) -> pa.Table:
    """With an intercept, direction 0 is the mean's, and the others are those of the slopes' covariance."""
    sigma, difference = departure.sigma, departure.difference
    variance, regret = directions.variances[:, :, None], directions.shares(difference[:, sigma.slopes])
    leading = directions.leading_terms()  # groups × directions × a few
    leading = np.where(leading < 0, -1, leading + sigma.slopes.start)
    if sigma.mean is not None:
        regret = np.concatenate([(sigma.mean[:, None] @ difference) ** 2, regret], axis=1)
        variance = np.concatenate([sigma.mean[:, CONSTANT, None, None] ** 2, variance], axis=1)
        leading = np.pad(leading, ((0, 0), (1, 0), (0, 0 if leading.shape[2] else 1)), constant_values=-1)
        leading[:, 0, 0] = CONSTANT
    groups, count, most = leading.shape
    terms = to_arrow(sigma.terms, pa.string())
    names = [terms.take(to_arrow(index, mask=index < 0)) for index in leading.reshape(-1, most or 1).T]
    joined = pc.binary_join_element_wise(*names, to_scalar(", "), null_handling="skip")
    columns = {
        "kind": departure.kind,
        "direction": np.arange(count)[:, None] + (sigma.mean is None),
        "variance": variance,
        "regret": regret,
        "leading_terms": Indexed(joined, np.arange(groups * count).reshape(groups, count, 1)),
    }
    return tabulator.table("directions", regret.shape[:2], columns)
