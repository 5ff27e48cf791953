"""Reads `.env`, and expands `${NAME}` in config values."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dotenv.parser import parse_stream

from mxfleet.config.parsing.files import CURLY_QUOTED, MAX_FILE_SIZE, read_text
from mxfleet.config.problems import ConfigError, Problem

NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_REFERENCE = re.compile(
    rf"\$\$\{{|\$\{{(?:(?P<name>{NAME.pattern})(?::-(?P<default>(?:(?!\$\{{)[^}}])*))?\}})?",
    re.ASCII,
)


@dataclass(frozen=True)
class Expansion:
    """Text with its variables expanded, or the reason why that failed."""

    text: str
    error: str = ""
    unset: str = ""  # The missing variable, if that is the error.


def expand(text: str, variables: Mapping[str, str]) -> Expansion:
    """Replace each reference once. References inside a variable's value are not expanded."""
    found = list(_REFERENCE.finditer(text))
    if sum(len(variables.get(name, "")) for name in names_in(text)) > MAX_FILE_SIZE:
        return Expansion("", "grows past 1 MiB with its variables; shorten it")
    if any(each[0] == "${" for each in found):
        return Expansion(text, "has a ${ that is not ${NAME} or ${NAME:-default}; write $${ for it")
    needed = [each["name"] for each in found if each["name"] and each["default"] is None]
    if unset := [name for name in dict.fromkeys(needed) if name not in variables]:
        return Expansion("", f"no variable is named {' or '.join(unset)}; set it in .env", unset[0])

    def value(each: re.Match[str]) -> str:
        return (variables.get(each["name"]) or each["default"] or "") if each["name"] else "${"

    return Expansion(_REFERENCE.sub(value, text))


def names_in(text: str) -> list[str]:
    """The names of the variables that the text refers to."""
    return [found["name"] for found in _REFERENCE.finditer(text) if found["name"]]


def read_env(folder: Path) -> dict[str, str]:
    """Read the fleet's `.env`, if it has one. Raises `ConfigError` for invalid lines."""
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
        elif re.fullmatch(CURLY_QUOTED, value):
            problems.append(Problem(".env", line, name, "is in curly quotes; use straight ones"))
        elif value and values.get(name) not in (None, "", value):
            problems.append(Problem(".env", line, name, "is set twice; keep one of the values"))
        else:
            values[name] = value or values.get(name, "")
    if problems:
        raise ConfigError(*problems)
    return values
