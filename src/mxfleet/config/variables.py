"""`.env`, and the `${NAME}` that configs use to read it."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dotenv.parser import parse_stream

from mxfleet.config.files import read_text
from mxfleet.config.problems import ConfigError, Problem

NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_REFERENCE = re.compile(
    rf"\$\$\{{|\$\{{(?:(?P<name>{NAME.pattern})(?::-(?P<default>(?:(?!\$\{{)[^}}])*))?\}})?",
    re.ASCII,
)


@dataclass(frozen=True)
class Expansion:
    text: str
    unset: tuple[str, ...]
    malformed: bool


def expand(text: str, variables: Mapping[str, str]) -> Expansion:
    """Replace each reference once: what a variable holds is never looked at again."""
    unset, malformed = [], []

    def replace(found: re.Match[str]) -> str:
        name, default = found["name"], found["default"]
        if name is None:
            malformed.append(found[0] == "${")
            return "${"
        if default is not None:
            return variables.get(name) or default
        if name not in variables:
            unset.append(name)
        return variables.get(name, "")

    return Expansion(_REFERENCE.sub(replace, text), tuple(unset), any(malformed))


def names_in(text: str) -> list[str]:
    return [found["name"] for found in _REFERENCE.finditer(text) if found["name"]]


def read_env(folder: Path) -> dict[str, str]:
    if not os.path.lexists(folder / ".env"):
        return {}
    values: dict[str, str] = {}
    problems = []
    # dotenv_values() would skip a broken line, and let the last of two values win.
    for name, value, (source, line), broken in parse_stream(io.StringIO(read_text(folder, ".env"))):
        line += source[: -len(source.lstrip()) or None].count("\n")
        if broken or (name is not None and (value is None or not NAME.fullmatch(name))):
            why = "cannot be read; write NAME=value, and close any quote that the value opens"
            problems.append(Problem(".env", line, "", why))
        elif name is None or value is None:
            continue
        elif re.fullmatch("[“‘„].*[”’“]", value):
            problems.append(Problem(".env", line, name, "is in curly quotes; use straight ones"))
        elif value and values.get(name) not in (None, "", value):
            problems.append(Problem(".env", line, name, "is set twice; keep one of the values"))
        else:
            values[name] = value or values.get(name, "")
    if problems:
        raise ConfigError(*problems)
    return values
