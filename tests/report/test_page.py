import numpy as np
import pytest

import regpipe
from regpipe.report.forest import placed
from regpipe.report.page import render_fragment, render_report
from regpipe.report.rows import where
from tests.report.runs import repeated, run_of, sample, with_tables

LIMIT = 3_000_000


def page_of(run, earlier=()):
    html = render_report(run, list(earlier))
    assert len(html.encode()) < LIMIT
    return html


@pytest.fixture(scope="module")
def run(days):
    return run_of(days, "y ~ x")


def test_a_thousand_terms_are_all_shown(run):
    coefficients = repeated(run.table("coefficients"), 1000, term=[f"g[T.{index}]" for index in range(1000)])
    assert page_of(with_tables(run, coefficients=coefficients)).count("<td>g[T.") == 1000


def test_more_terms_are_capped_however_long_their_names(run):
    names = [f"{'<&>' * 100}{index}" for index in range(10_000)]
    large = with_tables(run, coefficients=repeated(run.table("coefficients"), len(names), term=names))
    assert "the first 1,000 of 10,000 terms" in page_of(large, [large] * 30)
    assert "9,940 more terms" in render_fragment(large)


@pytest.mark.parametrize("flagged", [[12_345], range(20_000)])
def test_many_partitions_are_thinned_and_keep_their_flags(run, flagged):
    names, drift = [f"{'folder/' * 30}day={day}" for day in range(20_000)], np.isin(np.arange(20_000), flagged)
    regret = repeated(where(run.table("regret"), kind="held_out"), 20_000, partition=names, drift=drift)
    html = page_of(with_tables(run, regret=regret))
    assert "Each of the 1,000 bars is the worst among its neighbours, of 20,000 in all." in html
    assert ('day=12345"' if len(flagged) == 1 else "the worst 50 of 20,000 that drift") in html


def test_a_hundred_thousand_groups():
    html = page_of(run_of(sample(n=400_000) | {"g": np.arange(400_000) // 4}, "y ~ x", by=["g"]))
    assert "the first 100 of 100,000 models" in html
    assert "in the median group" in html


def test_many_responses():
    responses = {f"y{index}": sample(index)["y"] for index in range(120)}
    html = page_of(run_of(responses | {"x": sample()["x"]}, " + ".join(responses) + " ~ x"))
    assert "the first 5 of 120 models in detail" in html
    assert "has 115 more responses" in html


def test_dropped_rows_are_counted_by_column():
    data = sample()
    data["x"][:10] = data["z"][5:25] = np.nan
    html = page_of(run_of(data, "y ~ x + z"))
    assert "25 of 400 rows (6.2%)" in html
    assert html.index("z <small>is missing</small><td>20") < html.index("x <small>is missing</small><td>10")


def test_the_history_skips_a_run_that_lost_a_table(days, tmp_path):
    first, *_ = (regpipe.fit(days, "y ~ x", out=tmp_path) for _ in range(2))
    (tmp_path / "coefficients" / f"{first.run_id}.parquet").unlink()
    regpipe.fit(days, "y ~ x", out=tmp_path)
    assert "The last 2 runs" in (tmp_path / "latest" / "report.html").read_text("utf-8")


def test_the_fragment_is_a_table_and_the_verdict(run):
    html = render_fragment(run)
    assert f"<td>{run.table('coefficients')['estimate'][1].as_py():.6g}</td>" in html
    assert f"<td>{run.table('coefficients')['statistic'][1].as_py():.4g}</td>" in html
    assert "<li>1 of 12 partitions drifts: day=7.</li>" in html
    assert "<script" not in html


def term(name, estimate, low=None, high=None):
    return {"term": name, "estimate": estimate, "conf_low": low, "conf_high": high}


def test_each_variable_has_its_own_scale_and_levels_share_one():
    rows = [term("x", 2e-9, 1e-9, 4e-9), term("g[T.b]", -5e5, -1e6, 2e5), term("g[T.c]", 2, 1, 3)]
    terms = placed(rows, {"x": "x", "g[T.b]": "g", "g[T.c]": "g"})
    assert [own["places"] for own in terms] == [[62.5, 75, 100], [0, 25, 60], [50, 50, 50]]
    assert [own["holds_zero"] for own in terms] == [False, True, False]


def test_a_terms_variable_is_not_guessed_from_its_name():
    data = sample() | {"h": np.tile(["u", "v"], 200)}
    fitted = run_of(data | {"a[1]": data["x"], "a[2]": data["z"]}, "y ~ `a[1]` + `a[2]` + g + g:h").fitted
    assert fitted.design.variables(fitted.model.fitted.frame) == ["Intercept", "a[1]", "a[2]", *"gg", *["g:h"] * 3]


def test_without_intervals_small_estimates_stay_clear_of_zero():
    large, small, zero = (own["places"][0] for own in placed([term("a", -1000), term("b", 0.1), term("c", 0)], {}))
    assert (large, zero) == (0, 50)
    assert 53 < small < 60
