"""The folders that an agent may work in, and the limits on that work."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mxfleet.core.calls import Grant


@dataclass(frozen=True)
class ContextLimits:
    """How much of a repo goes out with a question. Sizes are in bytes."""

    files: int = 30
    file_size: int = 50_000
    total_size: int = 200_000


@dataclass(frozen=True)
class DiscoveryLimits:
    timeout: float = 300
    stage_timeouts: Mapping[str, float] = field(default_factory=dict)  # By the stage's name.
    retries: int = 3
    cache: float = 30  # How long a repo's list of files is reused.
    keep: float = 7 * 86400  # How long a run's stages are stored.


@dataclass(frozen=True)
class Workspace:
    repos: Mapping[str, Path]  # The first is the one in use until someone picks another.
    writable: bool = False
    grant: Grant = Grant()  # Who may write, and with whose approval.
    exclude: tuple[str, ...] = ()  # Further patterns, as in a .gitignore.
    context: ContextLimits = ContextLimits()
    discovery: DiscoveryLimits = DiscoveryLimits()
