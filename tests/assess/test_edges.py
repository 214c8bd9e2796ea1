"""Regret and drift where rows are missing, weighted, or seen through a window."""

import datetime

import numpy as np
import pandas as pd
import pytest
import scipy

import regpipe
from tests.support import regret, write


def rows(seed, slope=2.0, level=0.0, n=400):
    x, noise = np.random.default_rng(seed).normal(size=(2, n))
    return pd.DataFrame({"x": x, "y": level + slope * x + noise})


@pytest.mark.parametrize("slope", [2, -2])
def test_a_window_of_only_new_rows_is_judged(tmp_path, slope):
    job = {"formula": "y ~ x", "out": tmp_path / "out", "window": "1d", "date_column": "date"}
    for day, own in [(1, 2), (2, slope)]:
        write(tmp_path / "data" / f"date=2024-01-0{day}" / "a.parquet", rows(day, own))
        (row,) = regret(regpipe.fit(tmp_path / "data", as_of=f"2024-01-0{day + 1}", **job), "previous")
    statistic = (400 * row["regret"] / 2) / (400 * row["best_loss"] / 398)
    assert row["p_value"] == pytest.approx(scipy.stats.f.sf(statistic, 2, 398))
    assert row["drift"] == (slope < 0)


@pytest.mark.parametrize(("share", "drifts"), [(0.3, False), (0.7, True)])
def test_the_second_run_knows_what_is_usually_dropped(tmp_path, share, drifts):
    for day, missing in enumerate([0.3, share]):
        own = rows(day)
        write(tmp_path / "data" / f"{day}.parquet", own.assign(x=own.x.mask(own.index < 400 * missing)))
        fit = regpipe.fit(tmp_path / "data", "y ~ x", out=tmp_path / "out")
    assert regret(fit, "previous")[0]["drift"] == drifts


def test_the_unit_of_the_weights_changes_no_flag_or_term(tmp_path):
    for day in range(12):
        own = rows(day, slope=3 if day == 4 else 2, level=3 * (day == 8) + 0.1 * (day % 3))
        write(tmp_path / f"{day}.parquet", own.assign(small=1e-3, unit=1.0, large=1e3))
    small, unit, large = (
        regret(regpipe.fit(tmp_path, "y ~ x", weights=w), "held_out") for w in ("small", "unit", "large")
    )
    for scaled in (small, large):
        for name in ("drift", "relative_regret_in_slopes"):
            assert [row[name] for row in scaled] == pytest.approx([row[name] for row in unit])
        assert "coefficient of x" in scaled[4]["note"]
        assert "(Intercept)" in scaled[8]["note"]


@pytest.mark.parametrize("options", [{}, {"estimator": "ridge", "penalty": 0.1}])
def test_nothing_is_held_out_against_no_rows(tmp_path, options):
    write(tmp_path / "a.parquet", rows(0))
    write(tmp_path / "b.parquet", rows(1).assign(x=np.nan))
    good = regret(regpipe.fit(tmp_path, "y ~ x", **options), "held_out")[0]
    assert [good[name] for name in ("loss", "regret", "relative_regret", "p_value")] == [None] * 4
    assert good["note"] == "the other partitions have no rows"


def test_a_window_that_cuts_files_says_what_is_not_judged(tmp_path):
    dates = [datetime.date(2024, 1, 1 + index % 8) for index in range(400)]
    write(tmp_path / "data" / "a.parquet", rows(0).assign(date=dates))
    for as_of in ("2024-01-05", "2024-01-06"):
        fit = regpipe.fit(
            tmp_path / "data", "y ~ x", out=tmp_path / "out", window="3d", date_column="date", as_of=as_of
        )
    assert "are not judged" in regret(fit, "previous")[0]["note"]


def test_rows_without_a_group_count_in_the_total(tmp_path):
    own = rows(0).assign(g=[None] * 40 + ["a", "b"] * 180)
    own.loc[390:, "x"] = np.nan
    fit = regpipe.fit(write(tmp_path / "a.parquet", own), "y ~ x", by="g", out=tmp_path / "out")
    assert fit.summary["n_dropped"].to_pylist() == [5, 5]
    assert fit.summary["n_dropped_in_run"].to_pylist() == [50, 50]
    assert "50 of 400 rows" in (tmp_path / "out/latest/report.html").read_text()


def test_a_pool_has_its_ends_and_its_count(tmp_path):
    for day in range(4):
        write(tmp_path / f"day={day}" / "a.parquet", rows(day, n=10))
    fit = regpipe.fit(tmp_path, "y ~ x")
    pools = [(row["partition"], row["last_partition"], row["partitions"]) for row in regret(fit, "held_out")]
    assert pools == [("day=0", "day=1", 2), ("day=2", "day=3", 2)]
    assert "2 pools of partitions" in " ".join(fit.verdict)


GROSS = {
    "unit": lambda rows: rows.assign(x=rows.x * 1e9),
    "offset": lambda rows: rows.assign(x=rows.x + 1e12),
    "response's unit": lambda rows: rows.assign(y=rows.y * 1e9),
    "sentinel": lambda rows: rows.assign(y=rows.y.mask(rows.index == 7, 999_999_999)),
    "sentinel in a term": lambda rows: rows.assign(x=rows.x.mask(rows.index == 0, 999_999_999)),
}


@pytest.mark.parametrize(("nights", "formula"), [(1, "y ~ x"), (3, "y ~ x * g"), (10, "y ~ x + g")])
@pytest.mark.parametrize("fault", GROSS)
def test_a_gross_fault_cannot_hide_in_its_own_size(tmp_path, fault, nights, formula):
    def night(number, spoil=lambda rows: rows):
        x, noise = np.random.default_rng(number).normal(size=(2, 200))
        rows = pd.DataFrame({"x": x, "y": 2 * x + noise, "g": ["a", "b"] * 100})
        write(tmp_path / "data" / f"{number}.parquet", spoil(rows))
        return regret(regpipe.fit(tmp_path / "data", formula, out=tmp_path / "out"), "previous")[0]["drift"]

    assert not any(night(number) for number in range(nights))
    assert night(nights, GROSS[fault])
    assert night(nights + 1)  # the model that learnt from it suits no clean rows


def test_a_new_level_is_as_free_with_years_as_with_centred_ones(tmp_path):
    random, found = np.random.default_rng(0), []
    for night, levels in enumerate([["a", "b"], ["c"]]):
        t, g = random.integers(2015, 2025, 300), random.choice(levels, 300)
        y = (t - 2020) ** 2 * (1 + night) + random.normal(size=300)
        write(tmp_path / "data" / f"{night}.parquet", {"t": t, "centred": t - 2020, "g": g, "y": y})
        fits = [
            regpipe.fit(tmp_path / "data", f"y ~ g * {name} + g:I({name}**2)", out=tmp_path / name)
            for name in ("t", "centred")
        ]
        found = [regret(fit, "previous")[0]["loss"] for fit in fits]
    assert found[0] == pytest.approx(found[1], rel=1e-6)
