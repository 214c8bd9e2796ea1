"""The pages in headless Chromium. `view` also checks for requests, errors, blank charts and overflow."""

import numpy as np
import pyarrow as pa
import pytest

import regpipe
from regpipe.options import Study
from regpipe.report.page import render_fragment, render_report
from regpipe.report.study_page import render_study
from regpipe.synthetic.study import DESIGNS, measure
from tests.report.runs import run_of, sample
from tests.support import write

IMAGE, SCRIPT = "<img src=x onerror='window.ran=1'>", "</script><script>window.ran=1</script>"


def drawn(page, title):
    return page.get_by_role("img", name=title, exact=True).evaluate(
        "canvas => { const {labels, datasets} = Chart.getChart(canvas).data; "
        "return {labels, values: datasets.map(set => set.data.map(point => point?.y ?? point))}; }"
    )


def test_the_report_opens_with_the_verdict_and_names_what_drifts(view, days):
    run = run_of(days, "y ~ x + z + g")
    page = view(render_report(run, []))
    assert page.locator("h2").all_text_contents() == [
        "Verdict",
        "Coefficients",
        "Regret by partition",
        "Regret by kind",
        "Regret by direction",
        "Dropped rows",
    ]
    assert "1 of 12 partitions drifts: day=7." in page.inner_text("#verdict")
    assert "day=7" in page.inner_text(".flagged")
    assert "the coefficient of x is 3." in page.inner_text(".flagged")
    held_out = [row for row in run.table("regret").to_pylist() if row["kind"] == "held_out"]
    assert drawn(page, "Relative regret") == {
        "labels": [row["partition"] for row in held_out],
        "values": [[row["relative_regret"] for row in held_out]],
    }


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("y ~ 1", {}, "Intercept"),
        ("y ~ x + twice", {}, "aliased"),
        ("y ~ x + z", {"estimator": "ridge"}, "Choice of penalty"),
        ("y ~ x + z", {"estimator": "ridge", "penalty": 0.5, "by": ["g"]}, "This fit has no intervals."),
        ("y ~ 0 + x + z", {"estimator": "orthonormal"}, "How large can the shortcut's mean regret be?"),
        ("y ~ x | g", {"cluster": ["day"]}, "Levels of g"),
        ("y ~ x", {"by": ["day"]}, "Coefficients across groups"),
        ("y + z ~ x", {}, "2 models"),
        ("y ~ x", {"where": "day = 3"}, "There is only one partition."),
        ("twice ~ x", {}, "1.0000"),
    ],
)
def test_every_kind_of_run(view, days, formula, options, expected):
    text = view(render_report(run_of(days, formula, **options), [])).inner_text("main")
    assert expected in text
    assert not {"None", "nan", "inf"} & set(text.replace("None of", "").replace("None drifts", "").split())


def test_the_history_follows_the_runs(view, tmp_path):
    fits = []
    for day, slope in enumerate([2, 2, 4]):
        write(tmp_path / "data" / f"day={day}" / "part.parquet", sample(day, slope=slope))
        fits.append(regpipe.fit(tmp_path / "data", "y ~ x", out=tmp_path / "out", as_of=f"2026-03-0{day + 1}"))
    page = view((tmp_path / "out" / "latest" / "report.html").read_text("utf-8"))
    slope = drawn(page, "x")
    assert slope["labels"] == ["2026-03-01", "2026-03-02", "2026-03-03"]
    assert slope["values"][0] == [fit.coefficients["estimate"][1].as_py() for fit in fits]
    first, _, last = drawn(page, "Relative regret of the previous model, on the new rows")["values"][0]
    assert first is None
    assert last == pytest.approx(4, rel=0.3)


def test_names_stay_text(view, tmp_path):
    for index, folder in enumerate([IMAGE, SCRIPT, "'\"&amp;<!--", "w" * 200]):
        own = sample(index, slope=2 + 3 * (index == 1))
        own["x"][0] = np.nan
        levels = np.resize([IMAGE, SCRIPT, "{{ 7 * 7 }}", "w" * 500], 400)
        write(tmp_path / "data" / folder / "part.parquet", {IMAGE: own["y"], SCRIPT: own["x"], "g": levels})
    formula = f"`{IMAGE}` ~ `{SCRIPT}`"
    run, grouped = run_of(tmp_path / "data", formula + " + g"), run_of(tmp_path / "data", formula, by=["g"])
    for html in (render_report(grouped, []), render_report(run, [run])):
        page = view(html)
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
        assert page.evaluate("window.ran") is None
        assert all(name in page.inner_text("main") for name in (IMAGE, SCRIPT, "{{ 7 * 7 }}"))
    assert {IMAGE, SCRIPT.rpartition("/")[0]} <= set(drawn(page, "Relative regret")["labels"])
    page.set_content(render_fragment(run))
    assert page.locator("img, script").count() == 0
    assert SCRIPT in page.inner_text("table")


def test_the_policy_stops_a_script_that_is_not_the_pages_own(browser, days):
    with browser.new_page() as page:
        page.set_content(render_report(run_of(days, "y ~ x"), []).replace("<main>", "<script>window.ran=1</script>"))
        assert page.evaluate("[window.ran, typeof Chart]") == [None, "function"]


def test_the_study(view):
    table = pa.concat_tables([measure(Study(rows=[50, 200], terms=[1], repeats=200), design) for design in DESIGNS])
    page = view(render_study(table))
    assert [section.get_attribute("id") for section in page.locator("section").all()] == list(DESIGNS)
    assert "E[y²] ≤ 1 is not enough" in page.inner_text("#sparse")
    measured, closed_form, p_over_n, bound = drawn(page.locator("#sparse"), "p = 1")["values"]
    assert measured == table["mean_regret"][-2:].to_pylist()
    assert [closed_form, p_over_n, bound] == [pytest.approx([top / 50, top / 200]) for top in (99, 1, 100)]
    assert "No estimator applies" in view(render_study(table.slice(0, 0))).inner_text("main")
