"""What a check of one thing came to."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    text: str  # Unless it is ok: the cause, then the mend.
