"""Reads a snapshot of the fleet, with every text from outside masked."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

from mxfleet.config import Fleet
from mxfleet.core.policy import approvals
from mxfleet.core.policy.audit import AuditRecord
from mxfleet.core.text.mask import Mask
from mxfleet.core.values import places
from mxfleet.core.values.journal import Requested, Turn
from mxfleet.dashboard.model import AUDITED, DAYS, MINUTES, Audited, Snapshot, Waiting
from mxfleet.fleet.admin.status import overview
from mxfleet.fleet.assembly import roster
from mxfleet.store import activity, audit
from mxfleet.store.database import Database

WITHHELD = "(hidden: its config cannot be read here, so its secrets are not known)"


class Lookout:
    """Serves one reading of the configs."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        patterns = dict.fromkeys(p for agent in fleet.agents.values() for p in agent.mask_patterns)
        self.mask: Callable[[str], str] = lru_cache(8 * AUDITED)(Mask(fleet.secrets, patterns))
        self._audit: tuple[int | None, tuple[Audited, ...]] = None, ()

    async def look(self, database: Database) -> Snapshot:
        fleet, mask, now = self.fleet, self.mask, time.time()
        seen = await overview(fleet, database)
        ids = [view.id for view in seen.agents]
        if (length := await audit.length(database)) != self._audit[0]:
            last = await activity.last_audited(database, AUDITED)
            self._audit = length, tuple(self._audited(*each) for each in last)
        waiting = (
            self._waiting(agent, turn, request)
            for agent, turn in await activity.asking(database)
            if (request := approvals.waiting(turn, now))
        )
        # A launcher that runs may have variables which this process lacks.
        problems = {
            name: [str(each) for each in found if not (each.variable and seen.launchers)]
            for name, found in fleet.broken.items()
        }
        return Snapshot(
            agents=tuple(
                replace(view, user_id=mask(view.user_id), reason=mask(view.reason))
                for view in seen.agents
            ),
            launchers=seen.launchers,
            shared=database.shared,
            startable=frozenset(name for name in self._able(ids) if not problems.get(name)),
            problems=tuple(dict.fromkeys(mask(p) for found in problems.values() for p in found)),
            waiting=tuple(waiting),
            audit=self._audit[1],
            spent=await activity.spent_by_day(database, now, DAYS),
            turns=await activity.turns_by_minute(database, ids, now, MINUTES),
            at=time.time(),
        )

    def _able(self, ids: list[str]) -> Iterator[str]:
        """One that is not known here is another machine's, which judges it."""
        known, able = roster.known(self.fleet), {*roster.runnable(self.fleet), *self.fleet.broken}
        return (name for name in ids if name in able or name not in known)

    def _waiting(self, agent: str, turn: Turn, request: Requested) -> Waiting:
        """Unlike the audit log, the journal holds a command as it will run."""
        job, mask, understood = request.job, self.mask, agent in self.fleet.agents
        agreed = approvals.agreed(turn, request.place)
        people = approvals.approvers(request.approval, turn.user)
        targets = [job.proposal.repo] if job.proposal else [host.name for host in job.hosts]
        return Waiting(
            code=request.code,
            agent=agent,
            user=mask(turn.user),
            room=mask(turn.conversation.room),
            targets=mask(", ".join(targets)),
            command=mask(job.line) if understood else WITHHELD,
            expires_at=request.expires_at,
            missing=approvals.missing(request.approval, turn.user, agreed),
            approvers=mask(", ".join(user for user in people if user not in agreed) or "nobody"),
            agreed=mask(", ".join(agreed)),
            by_model=places.is_by_model(request.place),
            diff=mask(job.proposal.diff) if job.proposal and understood else "",
        )

    def _audited(self, number: int, record: AuditRecord | None) -> Audited:
        if not record:
            return Audited(number, "", "", "damaged", command="run `mxfleet audit verify`")
        result = (record.status or "").replace("_", " ") if record.event == "finished" else ""
        more = {
            "Room": record.room,
            "Device": record.device,
            "Tool": record.tool + ", called by the model" * record.by_model,
            "Approvers": ", ".join(record.approvers),
            "Took": "" if record.duration is None else f"{record.duration:g} s",
            "Reason": record.reason,
        }
        return Audited(
            number=number,
            time=record.time,
            agent=record.agent,
            event=record.event,
            result=result if record.exit_code is None else f"exit {record.exit_code}",
            user=self.mask(record.user),
            target=self.mask(record.target),
            command=self.mask(record.command),
            more=tuple((name, self.mask(value)) for name, value in more.items()),
        )
