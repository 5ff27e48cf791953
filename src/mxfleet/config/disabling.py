"""Sets `enabled: false` in an agent's config, and leaves every other character as it is."""

import codecs
import os
import re
from contextlib import suppress
from pathlib import Path

import yaml

from mxfleet.config.problems import ConfigError, Problem

_OFF = "enabled: false"


def disable(folder: Path, agent_id: str) -> None:
    file = f"agents/{agent_id}/config.yaml"
    try:
        path = (folder / file).resolve()
        data = path.read_bytes()
        marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
        encoding = marks.get(data[:2], "utf-8")
        text = data.decode(encoding)
        body = text.removeprefix("\ufeff")
        _replace(path, (text[: len(text) - len(body)] + disabled(body)).encode(encoding))
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        why = f"cannot be changed ({cause}); put `{_OFF}` in it yourself"
        raise ConfigError(Problem(file, None, "", why)) from None


def disabled(text: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError):
        root = None
    if not isinstance(root, yaml.MappingNode):
        # A broken file is searched for a line that opens like this.
        changed, count = re.subn(r"(?m)^enabled:[^#\r\n]*?(?= +#|\r?$)", _OFF, text)
        return changed if count else f"{_OFF}{newline}{text}"
    if pairs := [(key, value) for key, value in root.value if key.value == "enabled"]:
        for key, value in reversed(pairs):
            text = _with_false(text, key, value)
        return text
    if root.flow_style:
        at = text.index("{", root.start_mark.index) + 1
        return f'{text[:at]}"enabled": false{", " if root.value else ""}{text[at:]}'
    first = root.value[0][0].start_mark
    return f"{text[: first.index]}{_OFF}{newline}{' ' * first.column}{text[first.index :]}"


def _with_false(text: str, key: yaml.Node, value: yaml.Node) -> str:
    start, end = value.start_mark.index, value.end_mark.index
    if start < key.end_mark.index:  # An alias has the place of what it stands for.
        alias = re.compile(r"\*[\w-]+").search(text, key.end_mark.index)
        start, end = alias.span() if alias else (start, end)
    end = start + len(text[start:end].rstrip())
    return f"{text[:start]}{' ' * (text[start - 1] == ':')}false{text[end:]}"


def _replace(path: Path, data: bytes) -> None:
    """All at once, so that a full disk leaves the old file whole."""
    old, new = path.stat(), path.with_name(f".{path.name}.new")
    try:
        new.touch(mode=0o600)
        with new.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(PermissionError):
            os.chown(new, old.st_uid, old.st_gid)
        new.chmod(old.st_mode & 0o7777)
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)
