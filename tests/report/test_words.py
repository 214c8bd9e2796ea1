"""The printed table and the verdict."""

import numpy as np
import pytest

import regpipe
from regpipe.report.formats import percent
from regpipe.report.text import as_text
from regpipe.report.verdict import verdict
from tests.report.runs import run_of, sample, write_days
from tests.support import write

SMALL = {"x": range(1, 9), "y": [1, 3, 2, 5, 4, 8, 6, 11], "g": list("aabbccdd")}


def test_the_printed_table():
    formula, job, *lines = as_text(run_of(SMALL, "y ~ x")).splitlines()
    assert (formula, job.split(" · ")[0]) == ("y ~ x", "ols")
    assert lines == [
        "",
        "term        estimate  std error        t       p  95% low  95% high",
        "Intercept  -0.464286      1.193  -0.3891    0.71  -3.3841    2.4555",
        "x            1.21429     0.2363    5.139  0.0021  0.63607    1.7925",
        "",
        "n 8   dropped 0   rank 2   residual df 6",
        "R² 0.8148   adjusted 0.7840   σ 1.5314   F 26.406 (p 0.0021)",
        "",
        "More rows like these would cut the error by about 20%.",
    ]


def test_a_penalised_table_has_no_tests():
    assert as_text(run_of(SMALL, "y ~ x", estimator="ridge", penalty=1)).splitlines()[3].split() == ["term", "estimate"]


def test_long_tables_are_cut_and_say_so():
    assert "… and 40 more terms" in as_text(run_of(sample() | {"g": np.arange(400) % 100}, "y ~ C(g)"))
    text = as_text(run_of(SMALL, "y ~ x", by=["g"]))
    assert "\ny, g=c\n" in text
    assert "g=d" not in text
    assert "… and 1 more model," in text


def test_a_level_cannot_move_the_cursor():
    assert "g[T.b\\x1b[2J]" in as_text(run_of(SMALL | {"g": ["a", "b\x1b[2J"] * 4}, "y ~ g"))


def test_the_verdict_names_the_worst_partitions_first(tmp_path):
    slopes = [2.0] * 60
    slopes[5:9] = 3, 4, 0.5, 3.2
    assert verdict(run_of(write_days(tmp_path, slopes), "y ~ x"))[1] == (
        "4 of 60 partitions drift: day=6, day=7, day=8 and others."
    )


def test_the_verdict_dates_a_lasting_change(tmp_path):
    _, drift, change = verdict(run_of(write_days(tmp_path, [2] * 6 + [3] * 6), "y ~ x"))
    assert drift == "None of the 12 partitions drifts."
    assert change.startswith("The relation changed for good at day=6: one model for both sides has 2")


@pytest.mark.parametrize(("slope", "outcome"), [(2, "still suits day=3."), (4, "drifts on day=3: the coefficient")])
def test_the_verdict_on_the_previous_model(tmp_path, slope, outcome):
    regpipe.fit(write_days(tmp_path / "data", [2] * 3), "y ~ x", out=tmp_path / "out")
    write(tmp_path / "data" / "day=3" / "part.parquet", sample(3, slope=slope))
    fit = regpipe.fit(tmp_path / "data", "y ~ x", out=tmp_path / "out")
    assert fit.verdict[-1].startswith(f"The previous model {outcome}")


def test_the_verdict_on_groups_responses_and_penalties():
    assert verdict(run_of(sample(n=300) | {"g": np.arange(300) % 3}, "y ~ x", by=["g"])) == [
        "More rows like these would cut the error by about 2% in the median group."
    ]
    assert [sentence[:12] for sentence in verdict(run_of(sample(), "y + z ~ x"))] == ["y: More rows", "z: More rows"]
    # λ = 1 halves the slope, which costs a quarter of the explained sum of squares, 61.93/8, against σ² = 2.345.
    assert verdict(run_of(SMALL, "y ~ x", estimator="ridge", penalty=1)) == [
        "On these rows ridge has 83% more error than least squares."
    ]


def test_the_verdict_counts_groups_without_estimates():
    data = sample(n=300) | {"g": np.arange(300) % 3}
    data["x"][::3] = np.nan
    run = run_of(data, "y ~ x", by=["g"])
    assert verdict(run)[-1] == "1 of 3 models has no estimates; `status` says why."


@pytest.mark.parametrize(("share", "text"), [(0.000114, "0.011%"), (1, "100%"), (123.4, "12,000%"), (-0.01, "0%")])
def test_percentages_have_two_digits_and_no_exponent(share, text):
    assert percent(share) == text
