"""Asks git about a folder. It takes no lock, and runs nothing that the repo's config names."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

_DISARMED = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "log.showSignature": "false",
    "color.ui": "never",
    "i18n.logOutputEncoding": "UTF-8",
}
_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_ALLOW_PROTOCOL": "",  # A partial clone would fetch what it lacks, by the repo's command.
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
# They lead to git and to the user's own ignore file.
INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME")


def git(
    folder: Path, *arguments: str, timeout: float = 20, config: Mapping[str, str] | None = None
) -> str | None:
    """What it printed. None if it failed, took too long or is not installed. It blocks."""
    settings = {**_DISARMED, **(config or {})}
    environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
    environment |= _ENVIRONMENT | {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    # Before 2.31 git reads no config from the environment, and `-c` cannot take a key with `=`.
    options = [f"{key}={value}" for key, value in settings.items() if "=" not in key]
    flags = [word for option in options for word in ("-c", option)]
    try:
        done = subprocess.run(
            ["git", "--no-pager", "-C", folder, *flags, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment,
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else os.fsdecode(done.stdout)


def prefix(folder: Path) -> str | None:
    """The folder's path in its work tree. None if it is in none, or in one that ignores it."""
    lines = (git(folder, "rev-parse", "--is-inside-work-tree", "--show-prefix") or "").split("\n")
    if lines[0] != "true" or (lines[1] and git(folder, "check-ignore", ".") is not None):
        return None
    return lines[1]


def files(folder: Path) -> list[str] | None:
    """Tracked, or untracked and not ignored. A nested repo is one entry."""
    if prefix(folder) is None:
        return None
    listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return None if listed is None else listed.split("\0")[:-1]


def status(folder: Path, within: str, timeout: float) -> list[tuple[str, str]] | None:
    """Each changed path, after its two letters. `within` is the folder's `prefix`."""
    # To compare a file with the index, git would put it through the repo's filters.
    named = git(folder, "config", "-z", "--name-only", "--list")
    if named is None:
        return None
    drivers = {key.rpartition(".")[0] for key in named.split("\0") if key.startswith("filter.")}
    keys = ("clean", "smudge", "process", "required")
    off = {f"{driver}.{key}": "" for driver in drivers for key in keys}
    options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "-unormal")
    said = git(folder, "status", *options, "--", ".", timeout=timeout, config=off)
    if said is None:
        return None
    return [(line[:2], line[3:].removeprefix(within) or "./") for line in said.split("\0")[:-1]]


def history(folder: Path, count: int, timeout: float) -> list[tuple[str, list[str]]]:
    """The latest commits' subjects, each with the paths that it touched inside the folder."""
    options = ("-z", "--no-merges", "--no-renames", "--name-only", "--relative")
    said = git(folder, "log", f"-{count}", *options, "--format=%x01%s", timeout=timeout) or ""
    commits = (commit.split("\0") for commit in said.split("\x01")[1:])
    return [(subject, [path.lstrip("\n") for path in paths if path]) for subject, *paths in commits]
