"""Removes deleted messages from a conversation's history."""

from collections.abc import Set
from dataclasses import replace

from mxfleet.core.values.journal import Briefed, Said, Turn
from mxfleet.core.values.messages import Message


def without_deleted(turn: Turn, deleted: Set[str]) -> Turn | None:
    """Return the turn as a model may still see it, given the IDs of the deleted events.

    It is None if its question or one of its answers was deleted, because each may repeat the other.
    If it only quoted a deleted message, the quote is removed.
    """
    trigger = turn.trigger
    if trigger.id in deleted or any(said.event in deleted for said in turn.every(Said)):
        return None
    if deleted.isdisjoint(quoted_by(turn)):
        return turn
    return replace(turn, entries=tuple(e for e in turn.entries if not isinstance(e, Briefed)))


def quoted_by(turn: Turn) -> tuple[str, ...]:
    """The IDs of the messages that may have gone to the model with the turn's question."""
    trigger = turn.trigger
    return (trigger.reply_to, trigger.conversation.thread) if isinstance(trigger, Message) else ()
