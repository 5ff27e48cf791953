"""Ensures that one message makes only one agent run a given command on a given host.

This holds even if the agents saw different room members.
"""

import hashlib

from mxfleet.core.values.journal import Turn
from mxfleet.core.values.tool_calls import Job
from mxfleet.store.database import Connection


class Claimed(Exception):
    """Another agent has already claimed this command."""

    def __init__(self, agent: str, host: str) -> None:
        self.agent, self.host = agent, host


def claim(db: Connection, agent: str, turn: Turn, job: Job) -> None:
    """Claim the job on each of its hosts, or raise `Claimed`."""
    message = turn.trigger.id
    for host in job.hosts:
        key = hashlib.sha256(f"{message}\n{host.address}\n{job.line}".encode()).hexdigest()
        (owner,) = db.execute(
            "INSERT INTO claims VALUES (?, ?, (SELECT received_at FROM turns WHERE id = ?))"
            " ON CONFLICT (hash) DO UPDATE SET agent = claims.agent RETURNING agent",
            (key, agent, turn.id),
        ).fetchall()[0]
        if owner != agent:
            raise Claimed(owner, host.name)
