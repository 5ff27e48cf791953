import pytest

from mxfleet.fleet.http.health import health_problem
from mxfleet.fleet.supervision.heartbeat import SYNC_STALE_AFTER
from mxfleet.store.heartbeats import AgentHeartbeat


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (AgentHeartbeat("running", synced_at=1000 - SYNC_STALE_AFTER), ""),
        (AgentHeartbeat("running", synced_at=999 - SYNC_STALE_AFTER), "has not synced lately"),
        (AgentHeartbeat("running"), ""),  # It has no account, and only answers other agents.
        (AgentHeartbeat("starting"), "has not synced yet"),
        (AgentHeartbeat("failed"), "failed"),
        (AgentHeartbeat("failed", stopping=True), ""),
    ],
)
def test_what_counts_as_unhealthy(report, expected):
    assert health_problem(report, now=1000) == expected
