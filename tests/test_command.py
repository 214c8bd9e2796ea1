import os
import pty
import re
import signal
import subprocess
import sys
import termios

import pytest

import regpipe
from regpipe.options import Job
from tests.support import COMMAND, FLIGHTS, command, write

FORMULA = "arr_delay ~ dep_delay + origin"


def test_fit_and_show(tmp_path):
    fitted = command("fit", FLIGHTS, FORMULA, "--out", tmp_path, "--cluster", "dest", "carrier", "--where", "month < 4")
    assert (fitted.returncode, fitted.stderr) == (0, "")
    assert "clustered by dest, carrier" in fitted.stdout
    assert command("show", tmp_path).stdout == fitted.stdout == f"{regpipe.load(tmp_path)}\n"


def test_a_terminal_without_greek_letters():
    result = command("fit", FLIGHTS, FORMULA, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, "R? 0.8" in result.stdout) == (0, True)


def test_help_names_every_option():
    text = command("fit", "--help").stdout
    assert all(f"--{name.replace('_', '-')} " in text for name in Job.__struct_fields__[2:])


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], {"numpy", "pyarrow", "dask", "prefect"}),
        (["fit", str(FLIGHTS), FORMULA], {"prefect", "pandas", "numba", "distributed", "sqlglot"}),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unwanted):
    script = f"import sys, regpipe.cli\ntry: regpipe.cli.main({arguments})\nfinally: print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "regpipe.cli" in loaded
    assert not loaded & unwanted


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    good = write(folder / "good/a.parquet", {"x": [1, 2, 4], "y": [1, 3, 4]})
    write(folder / "corrupt/a.parquet", {"x": [1, 2, 4], "y": [1, 3, 4]})
    (folder / "corrupt/b.parquet").write_bytes(good.read_bytes()[:-20])
    (folder / "empty").mkdir()
    (folder / "bad.toml").write_text('data = "good"\nformula = "y ~ x"\nwieghts = "x"\n')
    regpipe.fit(good, "y ~ x", out=folder / "out")
    return folder


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "empty", "y ~ x", "--out", "out"], "holds no Parquet files"),
        (["fit", "good", "y ~ xx", "--out", "out"], "no column 'xx'.*Did you mean 'x'"),
        (["fit", "corrupt", "y ~ x", "--out", "out"], "b.parquet is damaged"),
        (["fit", "good", "y ~ x", "--wieghts", "x"], "Did you mean '--weights'"),
        (["fit", "good", "y ~ x", "--estimator", "lars"], "Choose from 'ols'"),
        (["fit", "good", "y ~ x", "--out", "bad.toml"], "Cannot .*bad.toml"),
        (["run", "bad.toml"], "bad.toml.*no option 'wieghts'.*Did you mean 'weights'"),
        (["show", "empty"], "No run has been published"),
    ],
)
def test_bad_input_gets_one_message_and_touches_nothing(folder, arguments, message):
    def snapshot():
        return {path: path.read_bytes() for path in folder.glob("out/[a-z]*/*")}

    before, result = snapshot(), command(*arguments, cwd=folder)
    assert result.returncode != 0
    assert re.fullmatch(f"regpipe: .*{message}.*\n", result.stderr)
    assert (result.stdout, snapshot()) == ("", before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": 1}, "`penalty` needs"),
        ({"estimator": "lasso", "penalty": "much"}, "`penalty` cannot be"),
        ({"estimator": "lasso", "penalty": -1}, "`penalty` cannot be"),
        ({"estimator": "lasso", "l1_ratio": 0.3}, "`l1_ratio` needs"),
        ({"estimator": "ridge", "vcov": "hc1"}, "ridge has no standard errors"),
        ({"second_moment": [[1]]}, "`second_moment` needs"),
        ({"cluster": "dest", "vcov": "iid"}, "contradicts"),
        ({"cluster": ["a", "b", "c"]}, "one or two"),
        ({"cluster": "dest", "by": "dest"}, "share a column"),
        ({"window": "30d"}, "go together"),
        ({"window": "a month", "date_column": "date"}, "number of days"),
        ({"window": "30d", "date_column": "carrier"}, "must be a date"),
        ({"as_of": "01/02/2024"}, "`as_of` is"),
        ({"timezone": "Mars/Olympus"}, "no time zone"),
        ({"threads": 0}, "`threads` cannot be"),
        ({"formula": "arr_delay ~ hour | dest", "estimator": "lasso"}, "cv cannot"),
        ({"as_of": "0001-01-01", "timezone": "Asia/Tokyo"}, "`as_of` is"),
        ({"formula": "arr_delay ~ hour | dest", "estimator": "orthogonal"}, "does not take absorbed effects"),
    ],
)
def test_options_that_make_no_sense(options, message):
    with pytest.raises(regpipe.RegpipeError, match=message):
        regpipe.fit(FLIGHTS, **{"formula": FORMULA} | options)


def test_a_terminal_gets_a_bar_and_ctrl_c_publishes_nothing(tmp_path):
    data = regpipe.simulate(tmp_path / "data", rows=4_000_000, terms=2, partitions=1)
    # Each batch is slowed, so that the scan is still going when the signal comes.
    script = (
        "import sys, time; from regpipe import cli; from regpipe.solve.products import Products\n"
        "quick = Products.summarise\n"
        "Products.summarise = lambda *arguments: time.sleep(0.3) or quick(*arguments)\n"
        f"cli.main(['fit', {data!r}, 'y ~ .', '--out', {str(tmp_path / 'out')!r}])"
    )
    terminal, screen = pty.openpty()
    termios.tcsetwinsize(screen, (24, 100))
    with subprocess.Popen([COMMAND[0], "-c", script], stdout=subprocess.PIPE, stderr=screen) as process:
        os.close(screen)
        shown = b""
        while not re.search(rb"Scanning +\d+% .* rows/s, \d\d:\d\d left", shown):
            shown += os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[0], process.returncode) == (b"", 130)
    assert b"Interrupted" in os.read(terminal, 5000)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["_state"]
    assert not list((tmp_path / "out").rglob("*.sums"))  # the task stopped before its last batch
