"""Limits each sender's messages per minute. It uses sending times, so a backlog is no flood."""

from dataclasses import dataclass
from typing import Literal

WINDOW = 60.0


@dataclass(frozen=True)
class Pace:
    """One sender's recent messages, and whether they were warned."""

    sent: tuple[float, ...] = ()  # The last minute's messages, skipped ones too.
    warned: bool = False


def count(pace: Pace, sent_at: float, limit: int) -> tuple[Pace, Literal["pass", "warn", "skip"]]:
    """Count a message, and return the new pace and what to do with the message."""
    recent = (*(at for at in pace.sent[-limit:] if sent_at - at < WINDOW), sent_at)
    if len(recent) <= limit:
        # A sender who stays near the limit is not warned again.
        return Pace(recent, pace.warned and len(recent) > max(1, limit // 2)), "pass"
    return Pace(recent, warned=True), "skip" if pace.warned else "warn"
