"""`regpipe run` with no server of the user's."""

import os
import shutil
import signal

import duckdb
import httpx
from filelock import FileLock

from tests.flows.support import is_alive, point_elsewhere, published, started, write_day, write_job
from tests.support import COMMAND, FLIGHTS, ROOT, command, free_port, wait_until


def test_the_demo_publishes_what_duckdb_reads(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "flights").symlink_to(FLIGHTS)
    result = command("run", shutil.copy(ROOT / "data" / "flights.toml", tmp_path / "data"), cwd="/")
    assert result.returncode == 0, result.stderr
    assert "carrier[T.AA]" in result.stdout
    assert all(" INFO " in line for line in result.stderr.splitlines())
    latest = tmp_path / "out" / "flights" / "latest"
    [(slope,)] = duckdb.sql(f"SELECT estimate FROM '{latest}/coefficients.parquet' WHERE term = 'dep_delay'").fetchall()
    [(regret,)] = duckdb.sql(f"SELECT regret FROM '{latest}/regret.parquet' WHERE kind = 'expected'").fetchall()
    assert 1 < slope < 1.1
    assert 0 < regret < 1


def test_the_temporary_server_is_private_and_ctrl_c_ends_everything(tmp_path):
    write_day(tmp_path / "data", 1)
    environment = os.environ | {"DO_NOT_TRACK": "0", "PREFECT_SERVER_ANALYTICS_ENABLED": "true"}
    log, rival = tmp_path / "log", FileLock(tmp_path / "out" / "_state" / "lock")
    with rival, started([*COMMAND, "run", write_job(tmp_path)], log, env=environment, start_new_session=True) as run:
        wait_until(lambda: "Waiting for another run" in log.read_text(), "the run")
        (server,) = run.children()
        assert (server.environ()["DO_NOT_TRACK"], server.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"]) == (
            "1",
            "false",
        )
        ((host, port),) = [socket.laddr for socket in server.net_connections() if socket.status == "LISTEN"]
        assert host == "127.0.0.1"
        answer = httpx.post(f"http://{host}:{port}/api/flows/filter", headers={"Origin": "https://example.com"})
        assert answer.status_code == 401
        assert "access-control-allow-origin" not in answer.headers
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(30) == 130
        assert not is_alive(server)
    assert log.read_text().endswith("regpipe: Interrupted.\n")
    assert "Traceback" not in log.read_text()
    assert not published(tmp_path / "out")


def test_the_temporary_server_keeps_to_its_own_database_and_storage(tmp_path, monkeypatch):
    write_day(tmp_path / "data", 1)
    theirs = point_elsewhere(tmp_path, monkeypatch)
    result = command("run", write_job(tmp_path, formula="y ~ nowhere"), cwd=tmp_path)  # an error is always stored
    assert result.stderr.splitlines()[-1].startswith("regpipe: There is no column 'nowhere'")
    assert not list(theirs.iterdir())


def test_an_unreachable_server_is_one_message(tmp_path):
    address = f"127.0.0.1:{free_port()}/api"
    result = command("run", write_job(tmp_path), env=os.environ | {"PREFECT_API_URL": f"http://me:hunter2@{address}"})
    assert result.returncode == 1
    assert result.stderr.startswith(f"regpipe: Cannot reach the Prefect server at http://{address}. ")
    assert result.stderr.count("\n") == 1
