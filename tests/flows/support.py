"""Small jobs, and child processes that cannot outlive a test."""

import json
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import psutil

from tests.support import write

ROWS = 400


def write_day(folder, day, slope=2.0):
    random = np.random.default_rng(day)
    x = random.normal(size=ROWS)
    write(folder / f"day={day}" / "part.parquet", {"x": x, "y": slope * x + random.normal(size=ROWS)})


def write_job(folder, file="job.toml", schedule=None, **options):
    options = {"data": "data", "formula": "y ~ x", "out": "out"} | options
    lines = [f"{name} = {json.dumps(value)}" for name, value in options.items()]
    (folder / file).write_text("\n".join(lines + (["[schedule]", schedule] if schedule else [])))
    return str(folder / file)


def point_elsewhere(folder, monkeypatch):
    """Name somebody else's empty folder in every place where Prefect, started in `folder`, looks for settings."""
    (theirs := folder / "theirs").mkdir()
    url = f"sqlite+aiosqlite:///{theirs}/prefect.db"
    for name in ("PREFECT_API", "PREFECT_SERVER", "prefect_server"):
        monkeypatch.setenv(f"{name}_DATABASE_CONNECTION_URL", url)
    monkeypatch.setenv("PREFECT_SERVER_MEMO_STORE_PATH", str(theirs / "memo.toml"))
    monkeypatch.setenv("PREFECT_SERVER_DOCKET_URL", f"unix://{theirs}/redis.sock")
    monkeypatch.setenv("PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE", "their.leases")
    monkeypatch.setenv("PREFECT_RESULTS_DEFAULT_STORAGE_BLOCK", "local-file-system/theirs")
    monkeypatch.setenv("PREFECT_RESULTS_LOCAL_STORAGE_PATH", str(theirs / "results"))
    monkeypatch.setenv("PREFECT_RESULTS_PERSIST_BY_DEFAULT", "true")
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "their:password")
    monkeypatch.setenv("PREFECT_PROFILES_PATH", str(folder / "profiles.toml"))
    profile = f"PREFECT_API_DATABASE_CONNECTION_URL = '{url}'\nPREFECT_SERVER_EPHEMERAL_ENABLED = true"
    (folder / "profiles.toml").write_text(f"active = 'theirs'\n[profiles.theirs]\n{profile}")
    (folder / ".env").write_text(f"PREFECT_SERVER_DATABASE_CONNECTION_URL={url}")
    (folder / "prefect.toml").write_text(f"[server.database]\ndriver = 'sqlite+aiosqlite'\nname = '{theirs}/named.db'")
    (folder / "pyproject.toml").write_text(f"[tool.prefect.server.database]\nconnection_url = '{url}'")
    return theirs


def published(out):
    return sorted((out / "summary").glob("*.parquet"))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def started(arguments, log, **options):
    """A process whose output goes to `log`. At the end it is killed, with all that it started."""
    with open(log, "w") as output:
        process = psutil.Popen(list(map(str, arguments)), stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        for member in [*process.children(recursive=True), process] if is_alive(process) else ():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait(30)
        print(log.read_text())
