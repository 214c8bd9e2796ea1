import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import statsmodels.formula.api as smf

import regpipe
from regpipe.data.location import Location
from tests.support import command, write, write_split


def listing(folder):
    root = Location.parse(str(folder))
    return sorted(entry.path[len(root.path) + 1 :] for entry in root.entries(recursive=True) if entry.is_file)


@pytest.mark.parametrize("options", [{}, {"vcov": "hc1"}, {"weights": "w"}])
def test_predictions_and_intervals_against_statsmodels(tmp_path, panel, options):
    formula = "y ~ x * g + I(z**2) + year"
    regpipe.fit(panel, formula, out=tmp_path, **options)
    new = panel.drop(columns="y").head(50)
    scored = regpipe.load(tmp_path).predict(new, intervals=True).to_pandas()
    model = smf.wls(formula, panel, weights=panel.w if "weights" in options else 1.0)
    expected = model.fit(cov_type="HC1" if "vcov" in options else "nonrobust", use_t=True)
    frame = expected.get_prediction(new, weights=new.w if "weights" in options else np.ones(50)).summary_frame()
    found = scored[["prediction", "prediction_low", "prediction_high"]]
    np.testing.assert_allclose(found, frame[["mean", "obs_ci_lower", "obs_ci_upper"]], rtol=1e-8)


def test_absorbed_effects_and_groups(panel):
    scored = regpipe.fit(panel, "y ~ x | region + year", by="shop").predict(panel).to_pandas()
    for _, rows in scored.groupby("shop"):
        np.testing.assert_allclose(
            rows.prediction, smf.ols("y ~ x + region + C(year)", rows).fit().fittedvalues, rtol=1e-8
        )


def test_each_group_and_response_has_its_own_intervals(panel):
    scored = regpipe.fit(panel, "y + y2 ~ x + g", by="shop", cluster="firm").predict(panel, intervals=True).to_pandas()
    rows = panel[panel.shop == 3]
    own = regpipe.fit(rows, "y2 ~ x + g", cluster="firm").predict(rows, intervals=True)
    np.testing.assert_allclose(scored.prediction_y2_low[rows.index], own["prediction_low"])


def test_every_row_column_and_folder_is_kept(tmp_path, panel):
    fit = regpipe.fit(panel, "y ~ log(w) + g + shop", estimator="ridge", penalty=0.1)
    new = {
        "id": [1, 2, 3, 4],
        "w": [1.0, None, 1.0, -1.0],
        "g": ["a", "a", "new", "b"],
        "tags": [[1], [], None, [2, 3]],
    }
    write(tmp_path / "new/shop=1/000000_0", new)
    write(
        tmp_path / "new/shop=2/empty.parquet",
        pq.read_table(tmp_path / "new/shop=1/000000_0", partitioning=None).slice(0, 0),
    )
    result = fit.predict(tmp_path / "new", out=tmp_path / "scored")
    assert (result.rows, result.missing, result.unseen) == (4, 2, 1)
    assert listing(tmp_path / "scored") == [
        "_SUCCESS",
        "_regpipe_scored.json",
        "shop=1/000000_0.parquet",
        "shop=2/empty.parquet",
    ]
    estimates = fit.coefficients["estimate"].to_pylist()
    expected = {"prediction": [pytest.approx(estimates[0] + estimates[-1]), None, None, None]}
    assert pq.ParquetFile(tmp_path / "scored/shop=1/000000_0.parquet").read().to_pydict() == new | expected


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_earlier_output_is_replaced_whole_or_not_at_all(tmp_path, panel, store, request):
    out = f"{request.getfixturevalue('bucket').url}/scored" if store == "s3" else tmp_path / "scored"
    fit = regpipe.fit(panel, "y ~ x")
    fit.predict(write_split(tmp_path / "three", panel, 3), out)
    before = listing(out)
    write_split(tmp_path / "two", panel, 2)
    write(tmp_path / "two/part-2.parquet", panel.drop(columns="x"))
    with pytest.raises(regpipe.DataError, match="'x' is absent from 1 of 3 files"):
        fit.predict(tmp_path / "two", out)
    assert listing(out) == before
    (tmp_path / "two/part-2.parquet").unlink()
    fit.predict(tmp_path / "two", out)
    assert listing(out) == ["_SUCCESS", "_regpipe_scored.json", "part-0.parquet", "part-1.parquet"]


def test_refusals(tmp_path, panel):
    fit, data = regpipe.fit(panel, "y ~ x + g"), write_split(tmp_path / "data", panel, 2)
    fit.predict(data, tmp_path / "scored")
    (tmp_path / "scored/notes.txt").write_text("mine")
    cases = [
        (data, data, "lies in `out`"),
        (data, tmp_path, "lies in `out`"),
        (data, tmp_path / "scored", "notes.txt, which predict did not write"),
        (tmp_path / "scored", tmp_path / "again", "already has a column 'prediction'"),
        (panel.assign(g=1), tmp_path / "again", "fitted with 'g' as"),
        (panel.drop(columns="x"), tmp_path / "again", "no column 'x'"),
    ]
    before = [name for name in listing(tmp_path) if not name.endswith(".lock")]
    for source, out, message in cases:
        with pytest.raises(regpipe.RegpipeError, match=message):
            fit.predict(source, out)
    assert [name for name in listing(tmp_path) if not name.endswith(".lock")] == before
    with pytest.raises(regpipe.JobError, match="`intervals` need"):
        regpipe.fit(panel, "y ~ x | firm").predict(panel, intervals=True)


def test_output_inside_the_input_is_not_scored_again(tmp_path, panel):
    fit, data = regpipe.fit(panel, "y ~ x"), write_split(tmp_path, panel, 2)
    assert [fit.predict(data, data / "scored").rows for _ in range(2)] == [900, 900]


def test_the_command(tmp_path, panel):
    fit = regpipe.fit(write_split(tmp_path / "data", panel, 2), "y ~ x + g", out=tmp_path / "out")
    result = command("predict", "out", "data", "--out", "scored", "--intervals", cwd=tmp_path)
    assert result.stdout.startswith("Scored 900 rows in 2 files")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "scored"), fit.predict(tmp_path / "data", intervals=True).to_pandas()
    )


def test_a_text_key_stays_text_where_it_looks_like_a_number(tmp_path):
    for store, y in (("A1", 1), ("12", 5)):
        write(tmp_path / f"store={store}/part.parquet", {"y": [y, y]})
    assert regpipe.fit(tmp_path, "y ~ store").predict(tmp_path / "store=12")["prediction"].to_pylist() == [5, 5]
