import pickle
import shutil

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import regpipe
from regpipe.store.tables import SCHEMAS
from tests.support import FLIGHTS, column, summary

FORMULA = "arr_delay ~ dep_delay + origin"
VARIETY = [
    {"formula": FORMULA},
    {"formula": "arr_delay + air_time ~ 0 + dep_delay + I(2 * dep_delay)", "cluster": "dest", "weights": "distance"},
    {"formula": "arr_delay ~ dep_delay | carrier + dest", "by": "origin"},
    {"formula": FORMULA, "estimator": "elastic_net", "by": "month"},
    {"formula": "arr_delay ~ 1", "estimator": "orthonormal", "where": "month = 3"},
    {"formula": "I(0 * hour) ~ dep_delay", "by": "dest"},
]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return out, [regpipe.fit(FLIGHTS, out=out, **options) for options in reversed(VARIETY)]


def test_every_table_keeps_its_schema_and_has_no_nan(history):
    out, fits = history
    for fit in fits:
        loaded = regpipe.load(out, run_id=fit.run_id)
        for name in SCHEMAS:
            if (table := getattr(fit, name)) is not None:
                assert table.schema.names[:4] == ["run_id", "run_time", "response", "group_key"]
                assert name == "groups" or table.schema == SCHEMAS[name]
                assert not any(pc.any(pc.is_nan(own)).as_py() for own in table.columns if own.type == pa.float64())
            assert getattr(loaded, name) == table
        np.testing.assert_array_equal(loaded.second_moment, fit.second_moment)
        assert str(loaded) == str(fit)


def test_a_fit_pickles_and_then_needs_no_files(history, tmp_path):
    out, fits = history
    copy = shutil.copytree(out, tmp_path / "out")
    unread = [regpipe.fit(FLIGHTS, **options) for options in reversed(VARIETY)]
    pickles = pickle.dumps([unread, [regpipe.load(copy, fit.run_id) for fit in fits]])
    shutil.rmtree(copy)
    for originals, copies in zip([unread, fits], pickle.loads(pickles)):
        for fit, thawed in zip(originals, copies, strict=True):
            assert [getattr(thawed, name) for name in SCHEMAS] == [getattr(fit, name) for name in SCHEMAS]
            assert str(thawed) == str(fit)
            assert thawed.predict(FLIGHTS / "month=03") == fit.predict(FLIGHTS / "month=03")


def test_a_misspelt_table_is_an_error(history):
    fit = history[1][0]
    assert "coefficients" in dir(fit)
    with pytest.raises(AttributeError, match="no attribute 'coeficients'"):
        _ = fit.coeficients


def test_duckdb_and_polars_read_the_history_and_latest(history):
    out, fits = history
    joined = f"FROM '{out}/coefficients/*.parquet' JOIN '{out}/summary/*.parquet' USING (run_id)"
    assert duckdb.sql(f"SELECT count(DISTINCT run_id) {joined}").fetchall() == [(len(fits),)]
    assert dict(duckdb.sql(f"SELECT term, estimate FROM '{out}/latest/coefficients.parquet'").fetchall()) == column(
        fits[-1]
    )
    for name in ("coefficients", "summary", "regret", "directions"):
        assert pl.read_parquet(out / name).height == sum(getattr(fit, name).num_rows for fit in fits)
        assert pl.read_parquet(out / f"latest/{name}.parquet").equals(pl.from_arrow(getattr(fits[-1], name)))
    assert sorted(path.stem for path in (out / "latest").iterdir()) == [
        "coefficients",
        "directions",
        "regret",
        "report",
        "summary",
    ]


def test_an_out_belongs_to_one_job(history):
    with pytest.raises(regpipe.JobError, match="belongs to the job 'adhoc', and this is 'other'"):
        regpipe.fit(FLIGHTS, FORMULA, out=history[0], name="other")


def test_the_model_id_follows_the_model_alone():
    def model_id(formula=FORMULA, **options):
        return summary(regpipe.fit(FLIGHTS / "month=01", formula, **options))["model_id"]

    assert model_id() == model_id(
        FORMULA.replace(" ", ""), vcov="iid", threads=1, as_of="2020-01-01", drift_threshold=1
    )
    others = [
        model_id(vcov="hc1"),
        model_id(where="hour > 7"),
        model_id(f"{FORMULA} + hour"),
        model_id(estimator="ridge"),
    ]
    assert len({model_id(), *others}) == 5


def test_loading_what_is_not_there(history, tmp_path):
    with pytest.raises(regpipe.DataError, match="No run has been published"):
        regpipe.load(tmp_path)
    with pytest.raises(regpipe.JobError, match="There is no run 'x'"):
        regpipe.load(history[0], run_id="x")
