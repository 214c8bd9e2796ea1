"""Prefect's runner, which starts a process for each run that falls due."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress

from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from . import lifeline
from .fit import fit

# A run that falls due while the last is still going is skipped. Prefect's queue would grow, and keeps no order.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)


def run_on_schedule(deployments: Sequence[RunnerDeployment]) -> None:
    """Runs get the flow itself, and this process's module path. By name, Prefect looks in the working folder first."""
    settings = get_current_settings().to_environment_variables(exclude_unset=True)
    os.environ.update(settings | lifeline.offer(), PYTHONSAFEPATH="1")
    # A run fetched early would hold its job's one slot, or be skipped for a run that ends in time.
    runner = Runner(prefetch_seconds=0)
    for deployment in deployments:
        runner.add_flow(
            fit,
            deployment.name,
            schedules=deployment.schedules,  # type: ignore[arg-type]
            parameters=deployment.parameters,
            concurrency_limit=_ONE_AT_A_TIME,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    with suppress(KeyboardInterrupt, TerminationSignal):
        asyncio.run(runner.start())
