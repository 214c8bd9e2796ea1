"""The manual's `python`, `sh` and `sql` examples run, in order, beside the output of the demo's job."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
import pytest

import regpipe
from regpipe import limits
from regpipe.catalogue import ESTIMATORS
from regpipe.jobfile import read_job_file
from regpipe.options import Job
from regpipe.pipeline import run_job
from regpipe.store.tables import SCHEMAS
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEEDS_A_SERVER = "scheduling.md"  # tests/flows runs its recipes


def examples(page):
    return re.findall(r"^```(python|sh|sql)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page.name != NEEDS_A_SERVER], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    run_job(read_job_file("data/flights.toml").job)
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
        elif language == "sql":
            assert duckdb.connect().execute(code).fetchall(), code
        else:
            result = subprocess.run(["bash", "-ec", code], capture_output=True, text=True, timeout=200)
            assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_table_of_what_combines(panel):
    panel[["x", "z"]] = np.linalg.qr(panel[["x", "z"]] - panel[["x", "z"]].mean()).Q * len(panel) ** 0.5
    attempts = {
        "`hc1`": lambda job: regpipe.fit(**job, vcov="hc1"),
        "`cluster`": lambda job: regpipe.fit(**job, cluster="firm"),
        "absorbed effects": lambda job: regpipe.fit(**job | {"formula": "y2 ~ x + z | firm"}),
        "prediction intervals": lambda job: regpipe.fit(**job).predict(panel, intervals=True),
    }
    text = (ROOT / "docs/models.md").read_text().split("## What combines")[1].split("\n## ")[0]
    header, _, *rows = (line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("|"))
    assert header[2:] == list(attempts)
    assert {name for row in rows for name in re.findall(r"`(\w+)`", row[0])} == set(ESTIMATORS)
    for estimators, penalty, *cells in rows:
        for estimator, (attempt, cell) in product(re.findall(r"`(\w+)`", estimators), zip(attempts.values(), cells)):
            job = {"data": panel, "formula": "y2 ~ x + z", "estimator": estimator}
            job["penalty"] = {"none": None, "a number": 0.1, "`cv`": "cv"}[penalty]
            with nullcontext() if cell.startswith("yes") else pytest.raises(regpipe.JobError):
                attempt(job)


def test_each_limit_is_documented():
    stated = (ROOT / "docs/limits.md").read_text()
    assert not [name for name in dir(limits) if name.startswith("MAX_") and f"{getattr(limits, name):,}" not in stated]


def test_every_option_and_column_is_documented():
    table = (ROOT / "docs/options.md").read_text().split("| option | meaning")[1].split("\n\n")[0]
    assert tuple(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == Job.__struct_fields__
    output = (ROOT / "docs/output.md").read_text()
    assert not [name for schema in SCHEMAS.values() for name in schema.names if f"`{name}`" not in output]
