"""The manual's `python`, `sh` and `sql` examples run, in order, beside the output of the demo's job."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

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


def test_every_option_and_column_is_documented():
    table = (ROOT / "docs/options.md").read_text().split("| option | meaning")[1].split("\n\n")[0]
    assert tuple(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == Job.__struct_fields__
    output = (ROOT / "docs/output.md").read_text()
    assert not [name for schema in SCHEMAS.values() for name in schema.names if f"`{name}`" not in output]
