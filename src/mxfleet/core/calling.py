"""The steps of one call: the gate, the wait for approval, and the message with its result."""

from mxfleet.core import approvals, results
from mxfleet.core.amounts import duration
from mxfleet.core.calls import Job, Outcome, Status
from mxfleet.core.journal import Ended, Requested, Said, Started, Turn
from mxfleet.core.messages import Post
from mxfleet.core.people import is_matrix_user
from mxfleet.core.steps import Record, Say, Step, Wait
from mxfleet.core.wording import Language, status
from mxfleet.core.wording import approvals as say


def request_place(place: str) -> str:
    return f"{place}?"


def say_once(turn: Turn, place: str, post: Post) -> Say | None:
    return Say(place, post) if post.text.strip() and not turn.find(Said, place) else None


def loose_ends(turn: Turn, language: Language, *, giving_up: bool) -> list[Ended]:
    """A job that started and never ended was cut off by a crash: it must not start again."""
    unknown = Outcome(Status.UNKNOWN, why=status.INTERRUPTED(language))
    withdrawn = Outcome(Status.CANCELLED, why=status.NOT_STARTED(language))
    ends = {each.place: Ended(each.place, withdrawn, each.job) for each in turn.unended(Requested)}
    cut_off = {each.place: Ended(each.place, unknown, each.job) for each in turn.unended(Started)}
    return list((ends | cut_off if giving_up else cut_off).values())


def approval_step(
    turn: Turn, place: str, language: Language, now: float, *, by_model: bool
) -> Step | None:
    """None if the call may go to the gate: it has not been there yet, or it is approved."""
    if not (request := turn.find(Requested, place)):
        return None
    if denial := approvals.denial(turn, place):
        outcome = Outcome(Status.DENIED, why=say.DENIED(language, user=denial.voter.user))
    elif not approvals.missing(request.approval, turn.user, approvals.agreed(turn, place)):
        return None
    elif now >= request.expires_at:
        why = say.EXPIRED(language, time=duration(request.approval.expires))
        outcome = Outcome(Status.EXPIRED, why=why)
    else:
        post = approvals.request_post(turn, request, language, by_model=by_model)
        return say_once(turn, request_place(place), post) or Wait(request.expires_at)
    return Record((Ended(place, outcome, request.job),))


def result_post(
    turn: Turn, place: str, job: Job | None, outcome: Outcome, language: Language
) -> Post:
    text = results.describe(job, outcome, language)
    others = [user for user in approvals.agreed(turn, place) if user != turn.user]
    if others and turn.find(Started, place):
        text += "\n" + say.APPROVED_BY(language, people=", ".join(others))
    # This may come long after the request, and as an edit, which by itself makes no sound.
    alarm = outcome.status is Status.UNKNOWN and is_matrix_user(turn.user)
    return Post(text, mentions=(turn.user,) if alarm else ())
