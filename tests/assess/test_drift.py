import re

import numpy as np
import pandas as pd
import pytest

import regpipe
from tests.support import FLIGHTS, regret, write

FORMULA = "arr_delay ~ dep_delay + distance + air_time + origin"
FAULTS = {
    "slope": (lambda day: day.assign(arr_delay=day.arr_delay + 0.9 * day.dep_delay), "coefficient of dep_delay"),
    "unit": (lambda day: day.assign(distance=day.distance * 1.609), "spread of distance is 1.6"),
    "seconds": (lambda day: day.assign(air_time=day.air_time * 60), r"spread of air_time is [56]\d"),
    "zeros": (lambda day: day.assign(dep_delay=0.0), "dep_delay is 0 in every row"),
    "null": (lambda day: day.assign(distance=np.nan), "distance is missing in all rows"),
}


@pytest.fixture(scope="module")
def days():
    flights = pd.read_parquet(FLIGHTS).astype(dict.fromkeys(("arr_delay", "dep_delay", "distance", "air_time"), float))
    return {f"date={date}": day.drop(columns=["date", "month"]) for date, day in flights.groupby("date")}


@pytest.fixture(scope="module")
def year(days, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flights")
    for name, day in days.items():
        write(folder / name / "part.parquet", day)
    return folder


def flagged(fit, kind="held_out"):
    return {row["partition"]: row["note"] for row in regret(fit, kind) if row["drift"]}


@pytest.mark.parametrize("formula", [FORMULA, "arr_delay ~ dep_delay + distance + carrier"])
def test_few_real_days_drift(year, formula):
    fit = regpipe.fit(year, formula)
    assert len(regret(fit, "held_out")) == 365
    assert len(flagged(fit)) < 0.05 * 365
    assert regret(fit, "break")[0]["relative_regret"] < 0.05


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_day_is_flagged_and_explained(year, days, tmp_path, fault):
    (spoil, words), name = FAULTS[fault], "date=2013-05-09"
    for other in days.keys() - {name}:
        (tmp_path / other).symlink_to(year / other)
    write(tmp_path / name / "part.parquet", spoil(days[name]))
    found = flagged(regpipe.fit(tmp_path, FORMULA))
    assert re.search(words, found[name])
    assert len(found) < 0.05 * 365


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_night_is_flagged_and_explained(days, tmp_path, fault):
    (spoil, words), job = FAULTS[fault], {"data": tmp_path / "data", "formula": FORMULA, "out": tmp_path / "out"}
    for index, name in enumerate(list(days)[118:129]):
        write(tmp_path / "data" / name / "part.parquet", spoil(days[name]) if index == 10 else days[name])
        fit = regpipe.fit(**job)
    assert re.search(words, flagged(fit, "previous")["date=2013-05-09"])


def test_a_lasting_change_is_dated(days, tmp_path):
    for index, (name, day) in enumerate(days.items()):
        write(
            tmp_path / name / "part.parquet", day.assign(arr_delay=day.arr_delay + 0.3 * day.dep_delay * (index >= 200))
        )
    (row,) = regret(regpipe.fit(tmp_path, "arr_delay ~ dep_delay + distance"), "break")
    assert (row["partition"], row["relative_regret"]) == (list(days)[200], pytest.approx(0.12, abs=0.02))


@pytest.mark.parametrize("noise", [1, 0])
@pytest.mark.parametrize(("partitions", "rows"), [(3, 200), (10, 60), (60, 2000)])
def test_identically_distributed_data_does_not_drift(tmp_path, partitions, rows, noise):
    for seed in range(5):
        folder = regpipe.simulate(
            tmp_path / str(seed), rows=partitions * rows, terms=4, partitions=partitions, noise=noise, seed=seed
        )
        assert [row["drift"] for row in regret(regpipe.fit(folder, "y ~ ."), "held_out")] == [False] * partitions
