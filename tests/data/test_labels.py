"""A value is one label, and two values are two, whichever types the files store them in."""

import shutil
from datetime import UTC, datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import regpipe
from tests.data.support import estimates, refusal
from tests.support import column, write

BIG = 2**60
LAST_DAY = datetime(9999, 12, 31)


def decimals(values, scale, precision=38):
    return pa.array([Decimal(value) for value in values], pa.decimal128(precision, scale))


def nanoseconds(*stamps, zone=None):
    return pa.array(np.array(stamps, "M8[ns]"), pa.timestamp("ns", zone))


def case(first, second, first_names, second_names):
    """Two files' labels, and what each should be called."""
    names = dict(zip(("first", "second"), (first_names.split(","), second_names.split(","))))
    return {"first": pa.array(first), "second": pa.array(second)}, names


CASES = {
    "decimal scales": case(decimals(["0.3", "0.7"], 1), decimals(["0.3", "1.1"], 18), "0.3,0.7", "0.3,1.1"),
    "decimal and double": case([0.3, 2.0], decimals(["0.3", "2"], 17, 18), "0.3,2.0", "0.3,2.0"),
    "decimal ids": case(decimals([BIG, BIG + 1], 9), [BIG + 1, BIG + 2], f"{BIG},{BIG + 1}", f"{BIG + 1},{BIG + 2}"),
    "ids and small floats": case([BIG, BIG + 1, 1], [1.0, 2.0], f"{BIG},{BIG + 1},1", "1,2"),
    "ids and fractions": case([BIG, BIG + 1, 1], [1.0, 2.5], f"{BIG},{BIG + 1},1", "1,2.5"),
    "integers and floats": case([1, 2], [1.0, 2.0], "1.0,2.0", "1.0,2.0"),
    "zeros": case([-0.0, 1.0], [0.0, 1.0], "0.0,1.0", "0.0,1.0"),
    "far date": case(
        nanoseconds("2024-01-01", "1816-03-29"),
        [LAST_DAY, datetime(2024, 1, 1)],
        "2024-01-01 00:00:00,1816-03-29 00:00:00",
        "9999-12-31 00:00:00,2024-01-01 00:00:00",
    ),
    "far date and nanoseconds": case(
        nanoseconds("2024-01-01", "2024-01-01T00:00:00.000000001"),
        [LAST_DAY, datetime(2024, 1, 1)],
        "2024-01-01 00:00:00,2024-01-01 00:00:00.000000001",
        "9999-12-31 00:00:00,2024-01-01 00:00:00",
    ),
    "long duration": case(
        pa.array([1, 10**9], pa.duration("ns")),
        pa.array([1, 10**11], pa.duration("s")),
        f"1 nanoseconds,{10**9} nanoseconds",
        f"{10**9} nanoseconds,{10**20} nanoseconds",
    ),
    "times of day": case(
        pa.array([time(6), time(6, 0, 10, 500_000)], pa.time32("ms")),
        pa.array([time(6), time(6, 0, 10)], pa.time64("ns")),
        "06:00:00,06:00:10.5",
        "06:00:00,06:00:10",
    ),
    "long decimals": case(
        decimals(["0.1", "0.100000000000000001"], 18),
        decimals(["0.100000000000000001", f"{10**17}.5"], 20),
        "0.1,0.100000000000000001",
        f"0.100000000000000001,{10**17}.5",
    ),
    "unsigned ids": case(pa.array([2**63, 2**63 + 1, 1], pa.uint64()), [1, 2], f"{2**63},{2**63 + 1},1", "1,2"),
    "zoned far date": case(
        nanoseconds("2024-01-01T00:00:00.000000001", zone="UTC"),
        [LAST_DAY.replace(tzinfo=UTC)],
        "2024-01-01 00:00:00.000000001",
        "9999-12-31 00:00:00",
    ),
}


@pytest.fixture(params=CASES)
def sample(request):
    """The two tables, and all of their rows with the labels as text."""
    (labels, names), random = CASES[request.param], np.random.default_rng(0)
    tables, frames = [], []
    for which, own in labels.items():
        index = np.arange(12) % len(own)
        numbers = {"x": random.normal(size=12) + index, "y": random.normal(size=12) + 5 * index}
        tables.append(pa.table({"k": own.take(index), **numbers}))
        frames.append(pd.DataFrame({"k": np.array(names[which])[index], **numbers}))
    return tables, pd.concat(frames, ignore_index=True)


def test_labels_as_terms_groups_effects_and_clusters(files, sample):
    tables, frame = sample
    data, means = files(*tables), frame.groupby("k").y.mean()
    assert estimates(data, "y ~ 0 + C(k)") == pytest.approx({f"C(k)[{k}]": mean for k, mean in means.items()})
    grouped = regpipe.fit(data, "y ~ 1", by=["k"])
    found = dict(zip(grouped.groups["group_key"].to_pylist(), grouped.coefficients["estimate"].to_pylist()))
    assert found == pytest.approx({f"k={k}": mean for k, mean in means.items()})
    assert estimates(data, "y ~ x | k")["x"] == pytest.approx(smf.ols("y ~ x + k", frame).fit().params["x"])
    clustered = smf.ols("y ~ x", frame).fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(frame.k)[0]})
    assert column(regpipe.fit(data, "y ~ x", cluster=["k"]), "std_error") == pytest.approx(dict(clustered.bse))


@pytest.mark.parametrize("cached", [0, 1])
def test_labels_in_a_refit_and_in_predictions(tmp_path, sample, cached):
    (tables, frame), data, out = sample, tmp_path / "data", tmp_path / "out"
    halves = frame[:12], frame[12:]
    write(data / f"{cached}.parquet", tables[cached])
    regpipe.fit(data, "y ~ C(k)", out=out)
    expected = halves[1 - cached].k.map(halves[cached].groupby("k").y.mean())
    found = regpipe.load(out).predict(tables[1 - cached])["prediction"].to_numpy()
    assert found == pytest.approx(expected.to_numpy(), nan_ok=True)

    write(data / f"{1 - cached}.parquet", tables[1 - cached])
    assert regpipe.fit(data, "y ~ C(k)", out=out).summary["files_reused"].to_pylist() == [1]
    found = np.concatenate([regpipe.load(out).predict(table)["prediction"] for table in tables])
    assert found == pytest.approx(frame.groupby("k").y.transform("mean").to_numpy())


@pytest.mark.parametrize(("start", "type_"), [(BIG, pa.float64()), (2**25, pa.float32())], ids=str)
@pytest.mark.parametrize(
    "options", [{"formula": "y ~ C(k)"}, {"formula": "y ~ 1 | k"}, {"by": ["k"]}, {"cluster": ["k"]}], ids=str
)
def test_floats_that_may_be_rounded_ids_are_refused_beside_the_ids(files, tmp_path, start, type_, options):
    ids, options = pa.array([start, start + 1, 1, 2] * 2), {"formula": "y ~ 1", "out": tmp_path / "out"} | options
    data = files({"k": ids.cast(type_, safe=False), "y": np.arange(8)})
    assert regpipe.fit(data, **options).coefficients is not None
    write(data / "1-ids.parquet", {"k": ids, "y": np.arange(8)})
    message = refusal(data, **options)
    assert all(part in message for part in ("'k'", "f0.parquet", "ids.parquet", "as integers"))


def test_an_effect_is_nested_in_a_cluster_that_files_store_in_different_types(files):
    random, unit = np.random.default_rng(0), np.arange(24) % 6
    parts = [{"unit": unit, "x": random.normal(size=24), "y": random.normal(size=24)} for _ in range(2)]
    parts[1]["unit"] = unit + 2
    ids = pa.array([2**63, 1, 2, 3], pa.uint64())
    tables = [{**part, "g": part["unit"] // 2, "k": ids.take(part["unit"] // 2)} for part in parts]
    data = files(tables[0], tables[1] | {"k": tables[1]["k"].cast(pa.int64())})
    found, expected = (column(regpipe.fit(data, "y ~ x | unit", cluster=[name]), "std_error") for name in "kg")
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("run", "file", "formula"),
    [(0, "duckdb.parquet", "y ~ rate + clock + gap"), (1, "pandas.parquet", "y ~ p")],
)
def test_models_of_the_first_release_keep_their_own_labels(tmp_path, run, file, formula):
    """It fitted these files with such levels as 0.7000000000000001, 07:00:00.000000, 649 and an INTERVAL's bytes."""
    folder = shutil.copytree(Path(__file__).with_name("labels-0.1"), tmp_path / "copy")
    fit = regpipe.load(folder / "published", sorted(folder.glob("published/summary/*"))[run].stem)
    frame = pd.read_parquet(folder / file)
    expected = smf.ols(formula, frame.drop(columns="y").map(str).assign(y=frame.y)).fit().fittedvalues
    assert fit.predict(folder / file)["prediction"].to_pylist() == pytest.approx(list(expected))
