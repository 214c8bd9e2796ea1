"""Prefect's server as a child process: `python -m regpipe.flows.server_process PORT [LOCK]`.

With a lock it is the lasting server, which schedules and has a UI; without, Prefect's temporary one.
"""

import gc
import sys
from contextlib import nullcontext

from filelock import FileLock

from . import lifeline

OWNER_HEADER = "regpipe-owner"


def main(port: str, lock: str | None = None) -> None:
    lifeline.hold()
    with FileLock(lock, timeout=0) if lock else nullcontext():
        gc.disable()  # start-up makes a great many objects and little garbage
        import uvicorn
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=not lock)
        gc.freeze()
        gc.enable()
        uvicorn.run(
            app,
            host="127.0.0.1",
            port=int(port),
            headers=[(OWNER_HEADER, lifeline.owner())],
            log_level="warning",
            timeout_graceful_shutdown=1,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
