"""Turns triggers into turns: plans each, and holds every sender to the limit."""

import json
from collections.abc import Mapping, Sequence

import structlog

from mxfleet.core.planning.chat_commands import skips_queue
from mxfleet.core.planning.planner import Ignored, plan
from mxfleet.core.policy import rate_limit
from mxfleet.core.render import results
from mxfleet.core.values.actions import Plan, Reply
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.journal import Turn
from mxfleet.core.values.messages import Deletion, Reaction, Trigger
from mxfleet.core.values.tool_calls import Status
from mxfleet.core.wording.chat import FLOOD
from mxfleet.core.wording.status import QUARANTINED
from mxfleet.store.kv import Changes

PACES = "pace/"  # Opens the names of the notes that carry a flood across a restart.

log = structlog.get_logger()


class Intake:
    def __init__(self, kept: Mapping[str, str] | None = None) -> None:
        """`kept` are the notes under `PACES`."""
        stored = ((name, json.loads(value)) for name, value in (kept or {}).items())
        self._paces = {
            name: rate_limit.Pace(tuple(sent), warned) for name, (sent, warned) in stored
        }
        self.changes: Changes = {}  # To be stored together with the last result of `turns`.

    def turns(
        self, agent: Agent, triggers: Sequence[Trigger], fleet: Sequence[Agent]
    ) -> list[Turn]:
        before, plans = dict(self._paces), {}
        # A backlog comes room by room, but a sender's pace only shows in the order of time.
        for at, trigger in sorted(enumerate(triggers), key=lambda pair: pair[1].sent_at):
            planned = _plan(agent, trigger, fleet)
            if not isinstance(planned, Ignored):
                planned = self._limited(agent, trigger, planned)
            if isinstance(planned, Ignored):
                room, sender = trigger.conversation.room, trigger.sender.user
                log.debug("ignored a message", room=room, sender=sender, why=planned.why)
            else:
                plans[at] = planned
        if triggers:
            self._forget(before=max(trigger.sent_at for trigger in triggers) - rate_limit.WINDOW)
        self.changes = dict.fromkeys(before.keys() - self._paces.keys()) | {
            name: json.dumps([pace.sent, pace.warned])
            for name, pace in self._paces.items()
            if pace != before.get(name)
        }
        return [Turn(triggers[at], plans[at]) for at in sorted(plans)]

    def _limited(self, agent: Agent, trigger: Trigger, planned: Plan) -> Plan | Ignored:
        if isinstance(trigger, Deletion):  # It gets no answer, and a skipped one would leak text.
            return planned
        user, limit = trigger.sender.user, agent.messages_per_minute
        name = f"{PACES}{user}"
        if isinstance(trigger, Reaction):  # Not encrypted, so anyone's homeserver could forge it.
            name += " reacts"
        elif skips_queue(planned):  # A flood must leave a way to stop a command.
            name += " steers"
        pace = self._paces.get(name, rate_limit.Pace())
        self._paces[name], verdict = rate_limit.count(pace, trigger.sent_at, limit)
        if verdict == "warn":
            return (Reply(FLOOD(agent.language, user=user, limit=limit)),)
        return planned if verdict == "pass" else Ignored("over limits.messages_per_minute")

    def _forget(self, before: float) -> None:
        self._paces = {name: pace for name, pace in self._paces.items() if max(pace.sent) > before}


def _plan(agent: Agent, trigger: Trigger, fleet: Sequence[Agent]) -> Plan | Ignored:
    try:
        return plan(agent, trigger, fleet)
    except Exception:
        # Raised, it would bring the same batch back at every start, and leave the agent deaf.
        log.exception("set a message aside", trigger=trigger.id)
        text = trigger.key if isinstance(trigger, Reaction) else trigger.text[:100]
        why = QUARANTINED(agent.language, text=text)
        return (Reply(results.told(Status.FAILED, why, agent.language)),)
