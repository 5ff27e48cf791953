"""Decides who may vote on a request for approval, and when the request is decided."""

from dataclasses import replace

from mxfleet.core.policy.caller import Caller, check_access, check_age, check_trust
from mxfleet.core.rollouts.state import fingerprint
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.journal import Requested, Started, Turn, Voted
from mxfleet.core.values.people import SenderType
from mxfleet.core.values.tool_calls import Approval, Host, Reason, Refuse
from mxfleet.core.values.verdict import Allow, Ask, Verdict
from mxfleet.core.wording import approvals as say
from mxfleet.core.wording.gate import CONFIG_CHANGED
from mxfleet.core.wording.rollouts import CHANGED


def approvers(approval: Approval, requester: str) -> tuple[str, ...]:
    """Return the users whose approval counts. With a count of 0, that is the requester."""
    if not approval.count:
        return (requester,)
    return tuple(user for user in approval.by if user != requester)


def agreed(turn: Turn, place: str) -> list[str]:
    """Return the users who have approved the request at this place."""
    return list(dict.fromkeys(vote.voter.user for vote in turn.every(Voted, place) if vote.yes))


def denial(turn: Turn, place: str) -> Voted | None:
    """Return the first vote against the request at this place, if there is one."""
    return next((vote for vote in turn.every(Voted, place) if not vote.yes), None)


def missing(approval: Approval, requester: str, agreeing: list[str]) -> int:
    """Return how many more approvals are needed."""
    counted = set(agreeing) & set(approvers(approval, requester))
    return max(0, max(1, approval.count) - len(counted))


def waiting(turn: Turn, now: float) -> Requested | None:
    """The turn's request that can still be approved or denied."""
    for request in turn.unended(Requested):
        lacking = missing(request.approval, turn.user, agreed(turn, request.place))
        over = turn.cancelled or denial(turn, request.place) or now >= request.expires_at
        if lacking and not over:
            return request
    return None


def check_vote(
    agent: Agent, turn: Turn, request: Requested, voter: Caller, *, yes: bool, by_reaction: bool
) -> str | None:
    """Return why a vote does not count, or None. The requester may always withdraw."""
    language, people = agent.language, approvers(request.approval, turn.user)
    if voter.user not in people:
        if voter.user != turn.user:
            return say.NOT_AN_APPROVER(language, user=voter.user, people=", ".join(people))
        if yes:
            return say.OWN_REQUEST(language)
    if by_reaction and agent.ssh.trust != "any":
        return say.REACTION(language)
    if yes and voter.user in agreed(turn, request.place):
        return say.ALREADY_COUNTED(language)
    line = f"{'!approve' if yes else '!deny'} …"
    refusal = (
        check_access(agent, voter)
        or check_trust(agent, voter)
        or (check_age(agent, voter, line) if yes else None)
    )
    return refusal.why if refusal else None


def revalidate(agent: Agent, turn: Turn, request: Requested, verdict: Verdict) -> Allow | Refuse:
    """Check an approved request against the current config.

    The job must be unchanged, and its approvals must satisfy the current rule.
    """
    if isinstance(verdict, Refuse):
        return verdict
    enough = _is_approved(agent, turn, request.place, verdict)
    if enough and verdict.job == replace(request.job, proposal=None):
        return Allow(request.job)
    return Refuse(Reason.CONFIG_CHANGED, CONFIG_CHANGED(agent.language), request.job)


def revalidate_host(
    agent: Agent, turn: Turn, run: Started, host: Host, verdict: Verdict
) -> Allow | Refuse:
    """Check one host of a run against the current config. `verdict` is for that host alone."""
    if isinstance(verdict, Refuse):
        return verdict
    same = verdict.job.hosts == (host,) and fingerprint(verdict.job) == run.fingerprint
    if same and _is_approved(agent, turn, run.place, verdict):
        return Allow(verdict.job)
    return Refuse(Reason.CONFIG_CHANGED, CHANGED(agent.language), verdict.job)


def _is_approved(agent: Agent, turn: Turn, place: str, verdict: Allow | Ask) -> bool:
    """Whether the votes of those who still have access satisfy the verdict."""
    standing = [
        user
        for user in agreed(turn, place)
        if agent.access.admits(user) or not SenderType.of(user).in_matrix
    ]
    return isinstance(verdict, Allow) or not missing(verdict.approval, turn.user, standing)
