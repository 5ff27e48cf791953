"""The limit on each sender's messages. It goes by when they were sent, so a backlog is no flood."""

from dataclasses import dataclass
from typing import Literal

WINDOW = 60.0


@dataclass(frozen=True)
class Pace:
    sent: tuple[float, ...] = ()  # The last minute's messages, skipped ones too.
    warned: bool = False


def count(pace: Pace, sent_at: float, limit: int) -> tuple[Pace, Literal["pass", "warn", "skip"]]:
    recent = (*(at for at in pace.sent[-limit:] if sent_at - at < WINDOW), sent_at)
    if len(recent) <= limit:
        # A sender who hovers at the limit is still in the same flood.
        return Pace(recent, pace.warned and len(recent) > max(1, limit // 2)), "pass"
    return Pace(recent, warned=True), "skip" if pace.warned else "warn"
