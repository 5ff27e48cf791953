"""Lets only one agent run a line on a host for one message, whatever each saw of the room."""

import hashlib

from mxfleet.core.calls import Job
from mxfleet.store.database import Connection


class Claimed(Exception):
    def __init__(self, agent: str, host: str) -> None:
        self.agent, self.host = agent, host


def claim(db: Connection, agent: str, message: str, job: Job) -> None:
    for host in job.hosts:
        key = hashlib.sha256(f"{message}\n{host.address}\n{job.line}".encode()).hexdigest()
        (owner,) = db.execute(
            "INSERT INTO claims VALUES (?, ?)"
            " ON CONFLICT (hash) DO UPDATE SET agent = claims.agent RETURNING agent",
            (key, agent),
        ).fetchall()[0]
        if owner != agent:
            raise Claimed(owner, host.name)
