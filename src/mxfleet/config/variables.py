"""`.env`, and the `${NAME}` that configs use to read it."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dotenv.parser import parse_stream

from mxfleet.config.files import CURLY_QUOTED, LARGEST_FILE, read_text
from mxfleet.config.problems import ConfigError, Problem

NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_REFERENCE = re.compile(
    rf"\$\$\{{|\$\{{(?:(?P<name>{NAME.pattern})(?::-(?P<default>(?:(?!\$\{{)[^}}])*))?\}})?",
    re.ASCII,
)


@dataclass(frozen=True)
class Expansion:
    text: str
    fault: str = ""
    unset: str = ""  # The variable that the fault is about.


def expand(text: str, variables: Mapping[str, str]) -> Expansion:
    """Replace each reference once: what a variable holds is never looked at again."""
    found = list(_REFERENCE.finditer(text))
    if sum(len(variables.get(name, "")) for name in names_in(text)) > LARGEST_FILE:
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
        elif re.fullmatch(CURLY_QUOTED, value):
            problems.append(Problem(".env", line, name, "is in curly quotes; use straight ones"))
        elif value and values.get(name) not in (None, "", value):
            problems.append(Problem(".env", line, name, "is set twice; keep one of the values"))
        else:
            values[name] = value or values.get(name, "")
    if problems:
        raise ConfigError(*problems)
    return values
