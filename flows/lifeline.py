"""Ends a server or a run when the command that started it is gone, even by `kill -9`."""

import os
import signal
import threading
import time
from contextlib import suppress
from functools import cache

import psutil

SECONDS_TO_END = 5

_OWNER = "REGPIPE_OWNER_PID"


def offer() -> dict[str, str]:
    """The environment that ties a child to this process."""
    return {_OWNER: str(os.getpid())}


@cache
def hold() -> None:
    """Watch this process's owner, if it has one."""
    if owner := os.environ.get(_OWNER):
        threading.Thread(target=_end_with, args=[int(owner)], name="regpipe-lifeline", daemon=True).start()


def _end_with(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        owner = psutil.Process(pid)
        while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SECONDS_TO_END)
    os._exit(1)
