"""Putting right what a killed `regpipe serve` left in its own server, which nobody else runs jobs on."""

from datetime import UTC, datetime
from typing import Any

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Crashed


def recover() -> None:
    with get_client(sync_client=True) as client:
        for deployment in client.read_deployments():
            own = {"deployment_id": {"any_": [deployment.id]}}
            for run in _newest_first(client, ["PENDING", "RUNNING", "CANCELLING"], own):
                client.set_flow_run_state(run.id, Crashed(message="`regpipe serve` was killed."), force=True)
            # The lease that would have freed the slot was in the last server's memory.
            if limit := deployment.global_concurrency_limit:
                client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))
            # Of the runs that were missed, Prefect would start the oldest and cancel the rest.
            overdue = own | {"expected_start_time": {"before_": datetime.now(UTC)}}
            for run in _newest_first(client, ["SCHEDULED"], overdue)[1:]:
                client.delete_flow_run(run.id)


def _newest_first(client: SyncPrefectClient, states: list[str], conditions: dict[str, Any]) -> list[FlowRun]:
    chosen = FlowRunFilter.model_validate({"state": {"type": {"any_": states}}} | conditions)
    return client.read_flow_runs(flow_run_filter=chosen, sort=FlowRunSort.EXPECTED_START_TIME_DESC)
