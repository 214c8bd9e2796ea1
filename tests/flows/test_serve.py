"""`regpipe serve` with a server of its own."""

import os
import socket
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest
from filelock import FileLock

import regpipe
from regpipe.errors import JobError, TransientError
from regpipe.flows.deployments import read_deployments
from regpipe.flows.server import Server
from tests.flows.support import ROWS, is_alive, point_elsewhere, published, started, write_day, write_job
from tests.support import free_port, is_listening, summary, wait_until

QUICK = {"PREFECT_RUNNER_POLL_FREQUENCY": "1", "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "1"}


@contextmanager
def serving(folder, port):
    """The installed command, started in the folder, and a client of its server."""
    log, password = folder / "log", folder / "home" / "regpipe" / "password"
    environment = os.environ | QUICK | {"PREFECT_HOME": "home", "PYTHONSAFEPATH": ""}
    arguments = [Path(sys.executable).with_name("regpipe"), "serve", "job.toml", "--port", port]
    with started(arguments, log, cwd=folder, env=environment) as serve:
        wait_until(lambda: "Serving job" in log.read_text() or not is_alive(serve), "the server")
        assert f"http://127.0.0.1:{port}, and its password is in {password}" in log.read_text()
        assert password.stat().st_mode & 0o077 == 0
        user, secret = password.read_text().strip().split(":")
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", auth=(user, secret), timeout=60) as api:
            yield serve, api
    assert secret not in log.read_text() + password.with_name("server.log").read_text()


def runs(api, state):
    found = api.post("/api/flow_runs/filter", json={"flow_runs": {"state": {"type": {"any_": [state]}}}})
    return {run["id"] for run in found.json()}


def test_runs_complete_whatever_the_folder_and_the_settings_hold(tmp_path, monkeypatch):
    write_day(tmp_path / "data", 1)
    write_job(tmp_path, schedule="interval = 3")
    for module in ("regpipe", "prefect", "dask", "multiprocessing"):
        (tmp_path / module).mkdir()
        (tmp_path / module / "__init__.py").write_text("raise SystemExit('imported from the working folder')")
    theirs = point_elsewhere(tmp_path, monkeypatch)
    with serving(tmp_path, free_port()) as (_, api):
        assert str(theirs) not in api.get("/api/admin/settings").text
        wait_until(lambda: runs(api, "COMPLETED") | runs(api, "CRASHED") | runs(api, "FAILED"), "a scheduled run")
        assert runs(api, "COMPLETED")
    assert summary(regpipe.load(tmp_path / "out"))["n"] == ROWS
    assert (tmp_path / "home" / "regpipe" / "prefect.db").exists()
    assert not list(theirs.iterdir())


def test_schedules_publish_never_overlap_and_outlive_a_kill(tmp_path):
    write_day(tmp_path / "data", 1)
    write_job(tmp_path, schedule="interval = 3")
    out, port = tmp_path / "out", free_port()

    with serving(tmp_path, port) as (serve, api):
        stranger = api.post("/api/flows/filter", auth=None, headers={"Origin": "https://example.com"})
        assert stranger.status_code == 401
        assert "access-control-allow-origin" not in stranger.headers
        assert "<html" in api.get("/", auth=None, follow_redirects=True, headers={"Accept": "text/html"}).text
        assert api.get("/api/admin/settings").json()["server"]["analytics_enabled"] is False
        completed = wait_until(lambda: runs(api, "COMPLETED"), "a scheduled run")
        assert summary(regpipe.load(out))["n"] == ROWS

        with FileLock(out / "_state" / "lock"):  # the next run waits for this, as if it were a long one
            wait_until(lambda: "Waiting for another run" in (tmp_path / "log").read_text(), "a run to be held up")
            skipped = runs(api, "CANCELLED")
            wait_until(lambda: runs(api, "CANCELLED") - skipped, "a run to be skipped")
            (held_up,) = runs(api, "RUNNING")
            family = serve.children(recursive=True)
            serve.kill()
            wait_until(lambda: not any(map(is_alive, family)), "the orphans to end", 30)

    write_day(tmp_path / "data", 2)
    before, restarted = published(out), datetime.now(UTC)
    with serving(tmp_path, port) as (serve, api):
        assert completed <= runs(api, "COMPLETED")
        assert held_up in runs(api, "CRASHED")
        wait_until(lambda: published(out) != before, "a run after the restart")
        assert summary(regpipe.load(out))["n"] == 2 * ROWS
        assert summary(regpipe.load(out))["as_of"] > restarted - timedelta(seconds=3)  # not the oldest missed run
        family = serve.children(recursive=True)
        serve.terminate()
        assert serve.wait(90) == 0
        assert not is_listening(port)
        assert not any(map(is_alive, family))

    with serving(tmp_path, port) as (serve, api):
        (server,) = [child for child in serve.children() if "regpipe.flows.server_process" in child.cmdline()]
        server.kill()
        assert serve.wait(30) == 1
        assert "regpipe: The Prefect server has stopped." in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({}, r"no \[schedule\]"),
        ({"schedule": "cron = 'nightly'"}, "`cron` is 'nightly'"),
        ({"schedule": "cron = '0 25 * * *'"}, "`cron` is '0 25"),
        ({"schedule": "interval = 60\ntimezone = 'Mars/Olympus'"}, "no time zone 'Mars/Olympus'"),
        ({"schedule": "interval = inf"}, "interval"),
        ({"schedule": "interval = 60", "name": "a/b"}, "in a `name`"),
        ({"schedule": "interval = 60", "name": "other"}, "the same `name`"),
        ({"schedule": "interval = 60", "out": "./elsewhere/"}, "the same `out`"),
        ({"schedule": "interval = 60", "data": "s3://key:secret@bucket"}, "holds a credential"),
    ],
)
def test_a_job_that_cannot_be_served_is_named(tmp_path, job, message):
    other = write_job(tmp_path, "other.toml", "interval = 60", out="elsewhere")
    with pytest.raises(JobError, match=rf"job\.toml.*{message}"):
        read_deployments([other, write_job(tmp_path, **job)])


def test_a_schedule_keeps_its_time_zone(tmp_path):
    (deployment,) = read_deployments([write_job(tmp_path, schedule="cron = '0 6 * * *'\ntimezone = 'Asia/Tokyo'")])
    (entry,) = deployment.schedules
    assert (entry.schedule.cron, entry.schedule.timezone) == ("0 6 * * *", "Asia/Tokyo")
    assert (deployment.parameters["timezone"], deployment.parameters["out"]) == ("Asia/Tokyo", str(tmp_path / "out"))


def test_a_busy_port_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        server = Server(taken.getsockname()[1], temporary=False)
        with pytest.raises(JobError, match=f"port {server.port}: .*--port"), server.running():
            pass


def test_a_server_that_takes_the_port_first_is_not_taken_for_ours():
    class Healthy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.end_headers()

    server = Server(free_port(), temporary=True)
    with HTTPServer(("127.0.0.1", server.port), Healthy) as theirs:
        threading.Thread(target=theirs.serve_forever, daemon=True).start()
        with pytest.raises(TransientError, match="did not start"), server.running():
            pass
        theirs.shutdown()
