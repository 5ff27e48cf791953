"""Incidents for a `LocalAgent`, made without a webhook."""

from kit.turns import ANA
from mxfleet.core.incidents import lifecycle
from mxfleet.core.values.incident import Incident, Member
from mxfleet.store.incidents import Incidents


def alerting(monitoring=None, **hook):
    """The config of an agent with the webhook `in`, whose alerts Ana may act on."""
    keys = {"kind": "alertmanager", "token": "a-long-test-token", "room": "!room"} | hook
    return {
        "webhooks": {"in": keys},
        "monitoring": {"users": [ANA]} | (monitoring or {}),
        "ssh": {"trust": "any"},
    }


async def fire(agent, host="web1", do=(), **fields):
    """Open an incident, and return its ID and the ID of its message."""
    now, title = agent.worker.context.clock(), f"DiskFull · {host}"
    alerts = (Member({"alertname": "DiskFull", "instance": host}, now),)
    usual = {"id": f"webhook:in:{host}", "hook": "in", "room": "!room", "key": host}
    incident = Incident(
        **usual | {"title": title, "text": f"🔥 {title}", "alerts": alerts} | fields
    )
    change = lifecycle.opened(agent.worker.context.agent, incident, now, do)
    active, *_ = await agent.worker.submit(change.turns, {}, [change.incident])
    await active.released.wait()
    return incident.id, active.turn.announcement


async def stored(agent, incident_id):
    """The incident as it is stored now."""
    return await Incidents(agent.database, agent.name).get(incident_id)
