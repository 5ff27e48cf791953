"""Builds the messages of a request for approval, while it is open and once it is decided.

The request is one event, so that a single edit can remove its code. A diff or a list of hosts that
does not fit goes in a separate message just above it.
"""

from collections.abc import Sequence

from mxfleet.core.policy import approvals
from mxfleet.core.policy.gate import LONGEST_SHOWN
from mxfleet.core.text import markdown
from mxfleet.core.text.units import duration
from mxfleet.core.values import places
from mxfleet.core.values.journal import Ended, Requested, Turn, Voted
from mxfleet.core.values.messages import Post
from mxfleet.core.values.people import SenderType
from mxfleet.core.values.tool_calls import Job, Status
from mxfleet.core.wording import Language
from mxfleet.core.wording import approvals as say

MOST_ABSENT_NAMED = 5


def details(turn: Turn, request: Requested, language: Language) -> Post:
    """Build the post for what is too long for the request itself. It is empty if all fits."""
    job = request.job
    if _fits(turn, job):
        return Post("")
    return Post(f"{say.DETAILS(language)}\n{_diff(job) or _hosts(job, language)}")


def waiting(turn: Turn, request: Requested, language: Language) -> Post:
    """Build the open request, with its code. It mentions the approvers who are in the room."""
    job, by_model = request.job, places.is_by_model(request.place)
    if job.proposal:
        asks = say.MODEL_CHANGES if by_model else say.CHANGES
        opening = asks(language, user=turn.user, repo=job.proposal.repo)
    else:
        opening = (say.MODEL_ASKS if by_model else say.ASKS)(language, user=turn.user)
    lines = [opening, *_subject(turn, job, language)]
    if turn.sender_type is SenderType.TERMINAL:  # The terminal shows its own prompt.
        return Post("\n".join(lines))
    people = approvals.approvers(request.approval, turn.user)
    present = [user for user in people if user not in request.absent]
    lines += _who(turn, request, present, language)
    approve, deny = f"!approve {request.code}", f"!deny {request.code}"
    lines.append(say.HOW_TO_VOTE(language, approve=approve, deny=deny))
    return Post("\n".join(lines), mentions=tuple(present))


def settled(turn: Turn, request: Requested, language: Language) -> Post | None:
    """Build the decided request, which says who decided it and how. None while it is open."""
    if not (heading := _settlement(turn, request, language)):
        return None
    asked = say.MODEL_ASKED if places.is_by_model(request.place) else say.ASKED
    subject = _subject(turn, request.job, language)
    return Post("\n".join([heading, asked(language, user=turn.user), *subject]))


def reason(denial: Voted, language: Language) -> str:
    """Return a denial's reason with a leading space, or "" if it gave none."""
    return f" {say.REASON(language, reason=denial.reason)}" if denial.reason else ""


def _settlement(turn: Turn, request: Requested, language: Language) -> str:
    agreed, ended = approvals.agreed(turn, request.place), turn.find(Ended, request.place)
    if denial := approvals.denial(turn, request.place):
        return say.WAS_DENIED(language, user=denial.voter.user) + reason(denial, language)
    if not approvals.missing(request.approval, turn.user, agreed):
        return say.WAS_APPROVED(language, people=", ".join(agreed))
    if not ended:
        return ""
    if ended.outcome.status is Status.EXPIRED:
        return say.HAS_EXPIRED(language)
    if (cancelled := turn.cancelled) and cancelled.by:
        sentence = say.WAS_DELETED if cancelled.how == "delete" else say.WAS_WITHDRAWN
        return sentence(language, user=cancelled.by.user)
    return say.WAS_CLOSED(language)


def _who(turn: Turn, request: Requested, present: Sequence[str], language: Language) -> list[str]:
    count, time, absent = request.approval.count, duration(request.approval.expires), request.absent
    if not count:
        return [say.CONFIRM(language, user=turn.user, time=time)]
    if len(present) >= count:
        return [say.APPROVERS(language, count=count, time=time, people=", ".join(present))]
    if len(present) + len(absent) < count:
        return [say.TOO_FEW_APPROVERS(language)]
    names = ", ".join(absent[:MOST_ABSENT_NAMED])
    if (more := len(absent) - MOST_ABSENT_NAMED) > 0:
        names = markdown.plain(say.AND_MORE(language, people=names, count=more))
    lines = [say.ABSENT(language, count=count, time=time, people=names)]
    return [*lines, say.PRESENT(language, people=", ".join(present))] if present else lines


def _subject(turn: Turn, job: Job, language: Language) -> list[str]:
    """What would run, and where."""
    if job.proposal:
        return [_diff(job) if _fits(turn, job) else say.CHANGE_ABOVE(language)]
    if not job.hosts:
        return [markdown.block(job.line)]
    if _fits(turn, job):
        return [markdown.block(job.line), _hosts(job, language)]
    return [markdown.block(job.line), say.HOSTS_ABOVE(language, count=len(job.hosts))]


def _fits(turn: Turn, job: Job) -> bool:
    parts = [job.proposal.diff] if job.proposal else [job.line, *(each.name for each in job.hosts)]
    return turn.sender_type is SenderType.TERMINAL or len(" ".join(parts).encode()) <= LONGEST_SHOWN


def _diff(job: Job) -> str:
    return markdown.block(job.proposal.diff, "diff") if job.proposal else ""


def _hosts(job: Job, language: Language) -> str:
    return say.ON_HOSTS(language, hosts=", ".join(host.name for host in job.hosts))
