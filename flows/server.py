"""A private Prefect server on 127.0.0.1, for those who have none: with a password, closed to other sites' pages."""

import os
import re
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from filelock import FileLock, Timeout
from prefect import settings
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from regpipe.errors import JobError, TransientError

from . import lifeline
from .server_process import OWNER_HEADER

_HOST = "127.0.0.1"
_SECONDS_TO_START = 180
_HARMLESS_SETTING = re.compile("PREFECT_SERVER_(SERVICES_.*|LOGGING_LEVEL|ENCRYPTION_KEY)")


@dataclass(frozen=True)
class Server:
    port: int
    temporary: bool

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.port}"

    @property
    def home(self) -> Path:
        """A folder of its own, so as never to migrate the database of another installation of Prefect."""
        return settings.get_current_settings().home.absolute() / "regpipe"

    @property
    def password_file(self) -> Path:
        return self.home / "password"

    @property
    def log_file(self) -> Path:
        return self.home / "server.log"

    @contextmanager
    def running(self, meanwhile: Callable[[], object] = lambda: None) -> Iterator[subprocess.Popen[bytes]]:
        """Start the server, and point this process's Prefect at it. `meanwhile` is work to do as it starts."""
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            starting = FileLock(self.home / "start.lock").acquire()  # two must not create the database at once
        except OSError as error:
            raise JobError(f"Cannot write to {self.home}: {error.strerror}. Set PREFECT_HOME.") from None
        with starting as lock:
            password = self._password()
            process = self._start(password)
            try:
                meanwhile()
                self._await(process)
                lock.release()
                with self._as_client(password):
                    yield process
            finally:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_patience())
                process.kill()
                process.wait()

    def _password(self) -> str:
        """Prefect's "user:password". The lasting one is kept, so that browsers and scripts survive a restart."""
        new = f"regpipe:{secrets.token_urlsafe(24)}"
        if self.temporary:
            return new
        self.password_file.touch(mode=0o600)
        if not self.password_file.read_text().strip():
            self.password_file.write_text(new + "\n")
        return self.password_file.read_text().strip()

    def _start(self, password: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", "regpipe.flows.server_process", str(self.port)]
        if not self.temporary:
            command.append(self._vacant_lock())
            free_port(self.port)
        environment = {
            "PREFECT_HOME": str(self.home),
            "PREFECT_API_URL": f"{self.url}/api",
            "PREFECT_API_AUTH_STRING": password,
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": self.url,
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(not self.temporary),
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self.home / "ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        }
        _bypass_proxies()
        with open(self.log_file, "ab") as log:
            # In a session of its own it outlasts Ctrl-C, and can record how the run ended.
            return subprocess.Popen(
                command,
                cwd=self.home,  # Prefect also reads the working folder's .env, prefect.toml and pyproject.toml
                env=_inherited() | environment | lifeline.offer(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _vacant_lock(self) -> str:
        """The server of a command that was just killed may still be on its way out."""
        try:
            with FileLock(self.home / "server.lock", timeout=lifeline.SECONDS_TO_END + 2) as lock:
                return lock.lock_file
        except Timeout:
            raise JobError(
                f"Another `regpipe serve` keeps its history in {self.home}. Give one command all the job files, "
                "or set PREFECT_API_URL or another PREFECT_HOME."
            ) from None

    def _await(self, process: subprocess.Popen[bytes]) -> None:
        """Another server may take the port while this one starts. Only ours names this process as its owner."""
        deadline = time.monotonic() + _SECONDS_TO_START
        with httpx.Client(base_url=self.url, timeout=1, trust_env=False) as client:
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.HTTPError):
                    if client.get("/api/health").headers.get(OWNER_HEADER) == str(os.getpid()):
                        return
                time.sleep(0.03)
        raise TransientError(f"The Prefect server did not start. {self.log_file} says why.")

    @contextmanager
    def _as_client(self, password: str) -> Iterator[None]:
        updates: dict[Any, object] = {
            settings.PREFECT_API_URL: f"{self.url}/api",
            settings.PREFECT_API_AUTH_STRING: password,
            settings.PREFECT_UI_URL: "" if self.temporary else self.url,
            # Prefect stores a failed run's error even where results are switched off.
            settings.PREFECT_RESULTS_DEFAULT_STORAGE_BLOCK: None,
            settings.PREFECT_RESULTS_LOCAL_STORAGE_PATH: self.home / "storage",
        }
        with settings.temporary_settings(updates, set_defaults={settings.PREFECT_RUNNER_POLL_FREQUENCY: 2}):
            try:
                yield
            finally:  # or they would go on calling a server that has gone
                for worker in (APILogWorker, EventsWorker):
                    worker.drain_all(timeout=_patience())


def free_port(port: int = 0) -> int:
    """The port itself if it is free; for 0, any that is."""
    try:
        with socket.create_server((_HOST, port)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "there is no such port"
        raise JobError(
            f"Cannot listen on port {port}: {reason}. Choose another with --port, or set PREFECT_API_URL "
            "to use a Prefect server that is already running."
        ) from None


def _inherited() -> dict[str, str]:
    """Prefect's settings, in any case and under several names, can point a server at another's database or queues."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("PREFECT_") or _HARMLESS_SETTING.fullmatch(name)
    }


def _patience() -> float:
    """How long each step of stopping may take. After Ctrl-C somebody is waiting."""
    return 0.4 if isinstance(sys.exception(), KeyboardInterrupt) else lifeline.SECONDS_TO_END


def _bypass_proxies() -> None:
    """A proxy could not reach the server, and must not see its password."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt != "*":
        os.environ["no_proxy"] = f"{exempt},{_HOST}" if exempt else _HOST
