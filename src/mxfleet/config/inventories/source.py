"""What the readers of inventories share: the host that they describe, and access to files."""

import os
from dataclasses import dataclass
from pathlib import Path

from mxfleet.config.parsing.fields import LoadContext
from mxfleet.config.parsing.files import read_text
from mxfleet.config.problems import ConfigError, Problem

MAX_HOSTS = 20_000  # In one source.
ADDRESS = r"\w[\w.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(?:%\w+)?"
USER = r"[^\s:]+"


@dataclass(frozen=True)
class Host:
    """A host as its source describes it, not yet validated. Empty text means "not given"."""

    name: str
    file: str
    line: int | None = None
    address: str = ""
    port: str = ""
    user: str = ""
    keys: tuple[str, ...] = ()  # Paths, relative to `file`. The first that exists is used.
    proxy_jump: str = ""  # In OpenSSH's syntax.
    tags: tuple[str, ...] = ()
    left_out: str = ""  # Why it cannot be reached the way that its source means.


class Unsupported(Exception):
    """A host must be left out. The message is the cause, then the fix."""


def read_source(context: LoadContext, path: Path, limit: int) -> tuple[str, str]:
    """Return a file's name for messages, and its text. From now on, no tool may read it."""
    context.host_files.append(path)
    inside = path.is_relative_to(context.folder)
    file = os.path.relpath(path, context.folder) if inside else str(path)
    return file, read_text(context.folder, file, limit)


def check_count(file: str, hosts: int) -> None:
    """Raise `ConfigError` if a source has too many hosts."""
    if hosts > MAX_HOSTS:
        why = f"has more than {MAX_HOSTS:,} hosts; divide them among several agents"
        raise ConfigError(Problem(file, None, "", why))
