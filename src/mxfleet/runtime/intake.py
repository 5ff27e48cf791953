"""Turns triggers into turns: plans each, and holds every sender to the limit."""

from collections.abc import Sequence

import structlog

from mxfleet.core import flood
from mxfleet.core.actions import Reply
from mxfleet.core.agent import Agent
from mxfleet.core.journal import Turn
from mxfleet.core.messages import Reaction, Trigger
from mxfleet.core.planning import Ignored, Plan, plan
from mxfleet.core.wording.chat import FLOOD

log = structlog.get_logger()


class Intake:
    def __init__(self) -> None:
        self._paces: dict[str, flood.Pace] = {}

    def turns(
        self, agent: Agent, triggers: Sequence[Trigger], fleet: Sequence[Agent]
    ) -> list[Turn]:
        turns = []
        for trigger in triggers:
            planned = plan(agent, trigger, fleet)
            if not isinstance(planned, Ignored):
                planned = self._limited(agent, trigger, planned)
            if isinstance(planned, Ignored):
                room, sender = trigger.conversation.room, trigger.sender.user
                log.debug("ignored a message", room=room, sender=sender, why=planned.why)
            else:
                turns.append(Turn(trigger, planned))
        return turns

    def _limited(self, agent: Agent, trigger: Trigger, planned: Plan) -> Plan | Ignored:
        # A reaction is counted apart: it is not encrypted, so anyone's homeserver could forge it.
        user, limit = trigger.sender.user, agent.messages_per_minute
        counter = f"{user} reacts" if isinstance(trigger, Reaction) else user
        pace = self._paces.get(counter, flood.Pace())
        self._paces[counter], verdict = flood.count(pace, trigger.sent_at, limit)
        if verdict == "warn":
            return (Reply(FLOOD(agent.language, user=user, limit=limit)),)
        return planned if verdict == "pass" else Ignored("over limits.messages_per_minute")
