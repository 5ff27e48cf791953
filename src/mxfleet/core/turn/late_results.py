"""Notifies the requester of a result that arrives after they have stopped watching.

A late result that is a new message mentions the requester. An edit causes no notification, so it is
followed by a short reply that mentions them.
"""

from dataclasses import replace

from mxfleet.core.values import places
from mxfleet.core.values.journal import Drafted, Ended, Halted, Said, Turn, Voted
from mxfleet.core.values.messages import Message, Post
from mxfleet.core.values.steps import Say
from mxfleet.core.values.tool_calls import Outcome, Status
from mxfleet.core.wording import Language, status

LATE = 20.0  # Seconds after the request.


def with_mention(turn: Turn, say: Say, now: float) -> Say:
    """The step that posts a result, mentioning the requester if it is late or unknown."""
    if _is_late(turn, now):
        wanted = not turn.find(Drafted, say.place)
    else:
        wanted = _is_unknown(turn) and turn.sender_type.in_matrix
    return replace(say, post=replace(say.post, mentions=(turn.user,))) if wanted else say


def follow_up(turn: Turn, outcome: Outcome, language: Language, now: float) -> Say | None:
    """The reply that ends a turn whose last result was late and was an edit."""
    if not turn.sender_type.is_person:
        return _to_approvers(turn, language)
    results = [said for said in turn.every(Said) if _is_result(turn, said.place)]
    was_edit = results and turn.find(Drafted, results[-1].place)
    if not was_edit or turn.find(Said, places.LATE_NOTICE) or not _is_late(turn, now):
        return None
    clean = outcome.status is Status.OK and not outcome.code
    sentence = status.LATE_SUCCESS if clean else status.LATE_FAILURE
    if outcome.status is Status.HALTED and any(each.by for each in turn.every(Halted)):
        sentence = status.LATE_HALT  # Someone stopped it, which is not a failure.
    text = (status.LATE_UNKNOWN if _is_unknown(turn) else sentence)(language, user=turn.user)
    # A reply to the result would make clients show its whole output again.
    return Say(places.LATE_NOTICE, Post(text, mentions=(turn.user,), reply_to=turn.trigger.id))


def _to_approvers(turn: Turn, language: Language) -> Say | None:
    """Nobody asked for a webhook's or a schedule's run, so its approvers hear that it halted."""
    people = tuple(dict.fromkeys(vote.voter.user for vote in turn.every(Voted) if vote.yes))
    if not people or not _has_halted(turn) or turn.find(Said, places.LATE_NOTICE):
        return None
    text = status.LATE_HALT(language, user=", ".join(people))
    return Say(places.LATE_NOTICE, Post(text, mentions=people))


def _is_late(turn: Turn, now: float) -> bool:
    trigger = turn.trigger
    if not (isinstance(trigger, Message) and turn.sender_type.in_matrix):
        return False
    withdrew = any(not vote.yes and vote.voter.user == turn.user for vote in turn.every(Voted))
    watching = withdrew or (turn.cancelled and turn.cancelled.how != "delete")
    return (now - trigger.sent_at > LATE or _has_halted(turn)) and not watching


def _has_halted(turn: Turn) -> bool:
    """Whether a run has ended early. Someone must decide what happens to its other hosts."""
    outcomes = (each.outcome for each in turn.every(Ended))
    return any(
        o.status is Status.HALTED or (o.status is Status.UNKNOWN and o.code) for o in outcomes
    )


def _is_unknown(turn: Turn) -> bool:
    return any(each.outcome.unknown for each in turn.every(Ended))


def _is_result(turn: Turn, place: str) -> bool:
    """Whether the message at this place shows a call's outcome or a model's answer."""
    ended = turn.find(Ended, place)
    return places.is_message(place) or bool(ended and ended.job)
