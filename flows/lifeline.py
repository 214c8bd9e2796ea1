"""Ends a server or a run when the command that started it is gone, even by `kill -9`; and the other way round."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import psutil

SECONDS_TO_END = 5

_OWNER = "REGPIPE_OWNER_PID"


def offer() -> dict[str, str]:
    """The environment that ties a child to this process."""
    return {_OWNER: str(os.getpid())}


def owner() -> str:
    """The id of the process that this one is tied to, if any."""
    return os.environ.get(_OWNER, "")


@cache
def hold() -> None:
    """Watch this process's owner, if it has one."""
    if owner():
        threading.Thread(target=_end_with, args=[int(owner())], name="regpipe-lifeline", daemon=True).start()


@contextmanager
def depending_on(child: subprocess.Popen[bytes], message: str) -> Iterator[None]:
    """Exit at once if the child ends during the block, so that a supervisor can start both again."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.25):
            if child.poll() is not None and not over.is_set():
                print(f"regpipe: {message}", file=sys.stderr, flush=True)
                os._exit(1)  # Prefect's orderly way out needs its server

    threading.Thread(target=watch, name="regpipe-lifeline", daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _end_with(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SECONDS_TO_END)
    os._exit(1)
