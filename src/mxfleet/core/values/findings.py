"""The result of a diagnostic check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """What one check found."""

    check: str
    status: Literal["ok", "warning", "failed"]
    text: str  # For a warning or a failure: the cause, then how to fix it.
