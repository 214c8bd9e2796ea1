import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

from tests.support import FLIGHTS, ROOT

FOLDERS = {"regpipe": "regpipe", "flows": "regpipe/flows"}


def test_the_checkout_has_the_flows_too():
    """`prefect deploy`, and Python itself, import from the working folder before they look at what is installed."""
    script = "from importlib.util import find_spec; assert find_spec('regpipe.flows.fit')"
    subprocess.run([sys.executable, "-E", "-S", "-c", script], cwd=ROOT, check=True, timeout=60)


def test_the_wheel_holds_everything_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    expected = {
        f"{package}/{file.relative_to(source / folder)}"
        for folder, package in FOLDERS.items()
        for file in (source / folder).rglob("*")
        if file.is_file()
    }
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, timeout=300)
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("regpipe/")} == expected
        wheel.extractall(site)

    # -S leaves out the editable install, which would supply whatever the wheel lacks.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    script = "import regpipe.flows.commands, regpipe.flows.deployments, regpipe.cli; regpipe.cli.main()"
    arguments = [sys.executable, "-S", "-c", script, "fit", FLIGHTS, "arr_delay ~ dep_delay", "--out", "out"]
    subprocess.run(arguments, cwd=tmp_path, env=environment, check=True, timeout=300)
    assert "dep_delay" in (tmp_path / "out" / "latest" / "report.html").read_text()
