"""The audit log's records, which follow from the journal's entries, and the chain over them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from mxfleet.core import approvals, markdown, words
from mxfleet.core.agent import Agent
from mxfleet.core.calls import SSH, SSH_COMMAND, Job, Status
from mxfleet.core.help import granted
from mxfleet.core.journal import Ended, Entry, Requested, Started, Turn, Voted
from mxfleet.core.mask import Mask
from mxfleet.core.wording import Language, chat, status

Event = Literal[
    "requested", "refused", "approved", "denied", "expired", "started", "finished", "unknown"
]
SHOWN_IN_CHAT = 10


@dataclass(frozen=True)
class AuditRecord:
    time: str
    agent: str
    event: Event
    user: str
    target: str
    command: str
    tool: str
    device: str
    room: str
    trigger: str  # The ID of the message that asked, which ties one call's records together.
    by_model: bool
    approvers: tuple[str, ...] = ()
    status: Status | None = None
    exit_code: int | None = None
    duration: float | None = None
    reason: str = ""


def link(previous_hash: str, record: str) -> str:
    return hashlib.sha256(f"{previous_hash}\n{record}".encode()).hexdigest()


def records(agent: str, turn: Turn, entry: Entry, now: float, mask: Mask) -> list[AuditRecord]:
    """One for each host. `turn` is as it stood before the entry."""
    request = turn.find(Requested, entry.place)
    if isinstance(entry, Requested | Started | Ended):
        job = entry.job
    else:
        job = request.job if request and isinstance(entry, Voted) else None
    if not job or not job.audited:
        return []
    sender = entry.voter if isinstance(entry, Voted) else turn.trigger.sender
    common = AuditRecord(
        time=datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds"),
        agent=agent,
        event="requested",
        user=sender.user,
        target="",
        command=mask(job.line),
        tool=job.tool,
        device=sender.device,
        room=turn.trigger.conversation.room,
        trigger=turn.trigger.id,
        by_model="." in entry.place,
        approvers=tuple(approvals.agreed(turn, entry.place)),
    )
    return [
        replace(record, reason=mask(record.reason))
        for event in _events(turn, entry)
        for record in _for_hosts(replace(common, event=event), job, entry)
    ]


def _events(turn: Turn, entry: Entry) -> list[Event]:
    match entry:
        case Requested():
            return ["requested"]
        case Voted():
            return ["approved" if entry.yes else "denied"]
        case Started():
            return ["started"] if turn.find(Requested, entry.place) else ["requested", "started"]
        case Ended() if turn.find(Started, entry.place):
            return ["finished"]
        case Ended() if entry.outcome.status is Status.EXPIRED:
            return ["expired"]
        case Ended() if entry.outcome.status is Status.CANCELLED:
            return ["denied"]  # By the requester, who withdrew it.
        case Ended() if entry.outcome.status is Status.REFUSED:
            return ["refused"]
    return []


def _for_hosts(record: AuditRecord, job: Job, entry: Entry) -> Iterator[AuditRecord]:
    repo = job.proposal.repo if job.proposal else ""
    for target in [host.name for host in job.hosts] or [repo]:
        each = replace(record, target=target)
        if isinstance(entry, Ended):
            host = next((host for host in entry.outcome.hosts if host.host == target), None)
            result, ran = host or entry.outcome, record.event == "finished"
            each = replace(
                each,
                event="unknown" if result.status is Status.UNKNOWN else each.event,
                status=result.status,
                exit_code=host.exit_code if host else None,
                duration=round((host or entry).seconds, 3) if ran and entry.at else None,
                reason=markdown.plain(result.why),
            )
        yield each


def line(record: AuditRecord, language: Language) -> str:
    """One record as Markdown."""
    what = status.EVENT[record.event](language)
    if record.exit_code is not None:
        what = status.EXIT(language, code=record.exit_code)
    elif record.event == "finished" and record.status:
        what = status.WORD[record.status](language)
    when = f"{record.time[5:10]} {record.time[11:19]} UTC"
    who = markdown.escape(words.visible(" · ".join(filter(None, [record.user, record.target]))))
    return f"{when} · **{what}** · {who} · {markdown.code(words.visible(record.command))}"


def report(agent: Agent, recent: list[AuditRecord], user: str, room: str, direct: bool) -> str:
    """A room is shown its own commands. Alone with the agent, a person also sees those that they
    asked for elsewhere, and those that ran on hosts which they may reach.
    """
    reach = {each.name for command in granted(agent, user) for each in agent.ssh.reach(command)}
    shown = [
        record
        for record in recent
        if record.event not in ("requested", "approved", "started")
        if record.user == user or (record.target in reach and record.tool in (SSH, SSH_COMMAND))
        if direct or record.room == room
    ]
    lines = [f"- {line(record, agent.language)}" for record in shown[-SHOWN_IN_CHAT:]]
    return "\n".join(lines) or chat.NO_AUDIT(agent.language)
