"""Sets `enabled: false` in an agent's config, and leaves every other character as it is."""

import re
from pathlib import Path

import yaml

from mxfleet.config.parsing.files import encoding_of, replace_file
from mxfleet.config.problems import ConfigError, Problem

_DISABLED = "enabled: false"


def disable(folder: Path, agent_id: str) -> None:
    """Disable an agent in its config file. Raises `ConfigError` if that cannot be written."""
    file = f"agents/{agent_id}/config.yaml"
    try:
        path = (folder / file).resolve()
        data = path.read_bytes()
        encoding = encoding_of(data)
        text = data.decode(encoding)
        body = text.removeprefix("\ufeff")
        changed = text[: len(text) - len(body)] + disabled(body)
        replace_file(path, changed.encode(encoding), path.stat().st_mode & 0o7777)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        why = f"cannot be changed ({cause}); put `{_DISABLED}` in it yourself"
        raise ConfigError(Problem(file, None, "", why)) from None


def disabled(text: str) -> str:
    """Return the config's text with `enabled: false`, even if it is not valid YAML."""
    newline = "\r\n" if "\r\n" in text else "\n"
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError):
        root = None
    if not isinstance(root, yaml.MappingNode):
        # The file cannot be parsed, so look for a line that starts with the key.
        changed, count = re.subn(r"(?m)^enabled:[^#\r\n]*?(?= +#|\r?$)", _DISABLED, text)
        return changed if count else f"{_DISABLED}{newline}{text}"
    if pairs := [(key, value) for key, value in root.value if key.value == "enabled"]:
        for key, value in reversed(pairs):
            text = _with_false(text, key, value)
        return text
    if root.flow_style:
        at = text.index("{", root.start_mark.index) + 1
        return f'{text[:at]}"enabled": false{", " if root.value else ""}{text[at:]}'
    first = root.value[0][0].start_mark
    return f"{text[: first.index]}{_DISABLED}{newline}{' ' * first.column}{text[first.index :]}"


def _with_false(text: str, key: yaml.Node, value: yaml.Node) -> str:
    start, end = value.start_mark.index, value.end_mark.index
    if start < key.end_mark.index:  # An alias reports the position of its anchor.
        alias = re.compile(r"\*[\w-]+").search(text, key.end_mark.index)
        start, end = alias.span() if alias else (start, end)
    end = start + len(text[start:end].rstrip())
    return f"{text[:start]}{' ' * (text[start - 1] == ':')}false{text[end:]}"
