"""A command of several steps, as the config declares it and as a job holds it."""

import re
from dataclasses import dataclass
from typing import Literal

HOST = "host"  # The placeholder for the name of the host that is being worked on.


@dataclass(frozen=True)
class RolloutStep:
    """One line that runs for each host. `run` and `undo` are templates, like a command's `run`."""

    run: str
    undo: str = ""
    check: bool = False  # It changes nothing, so it alone may be tried again.
    target: str = ""  # Where it runs, if not on the host itself.
    timeout: float | None = None  # None: the command's.
    tries: int = 1
    every: float = 3  # Seconds between tries.


@dataclass(frozen=True)
class Rollout:
    """The steps, and how they move through the hosts."""

    steps: tuple[RolloutStep, ...]
    batches: tuple[str, ...] = ("1",)  # Counts, or shares such as `25%`. The last repeats.
    max_failures: int = 0  # Hosts that may fail in the whole run before it halts.
    rollback: Literal["host", "all", "none"] = "host"

    def batch_sizes(self, hosts: int) -> list[int]:
        """How many of this many hosts each batch has. A share is rounded down, but not to zero."""
        sizes: list[int] = []
        left = hosts
        while left:
            size = self.batches[min(len(sizes), len(self.batches) - 1)]
            count = hosts * int(size[:-1]) // 100 if size.endswith("%") else int(size)
            sizes.append(min(max(count, 1), left))
            left -= sizes[-1]
        return sizes


def with_host(template: str, host: str) -> str:
    """Put a host's name in for `{host}`. A name needs no quotes, so it may stand anywhere."""
    return re.sub(rf"(?<!\$)\{{{HOST}\}}", lambda _: host, template)
