"""What it takes to make an agent's account or sign in to it, read while it has no token yet."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from mxfleet.config import formats
from mxfleet.config.agent import read_homeserver, read_user_id, with_defaults
from mxfleet.config.document import Node, parse
from mxfleet.config.fields import Field, Reading
from mxfleet.config.files import read_text
from mxfleet.config.problems import ConfigError, Problem
from mxfleet.config.scaffold import variable_suffix
from mxfleet.config.variables import NAME, expand, names_in, read_env

_ONE_VARIABLE = re.compile(rf"\$\{{({NAME.pattern})(?::-[^}}]*)?\}}", re.ASCII)


@dataclass(frozen=True)
class Setting:
    key: str
    value: str = field(repr=False)
    variable: str  # Empty if the config holds the value itself, or lacks the key.
    in_config: bool
    usual_variable: str


@dataclass(frozen=True)
class Credentials:
    agent_id: str
    name: str
    homeserver: str  # Empty if it is to be found from the user ID.
    user_id: Setting  # Its value is empty if it is left for `register` to choose.
    token: Setting
    password: Setting  # If the config has none, the variable beside the token's.
    admin_token: str = field(repr=False)
    registration_secret: str = field(repr=False)


def read_credentials(folder: Path, agent_id: str, homeserver: str = "") -> Credentials:
    """Raises `ConfigError`, but not for a mistake that has nothing to do with the account."""
    reading = Reading(folder, {**read_env(folder), **os.environ})
    config = Field(reading, _document(folder, agent_id))
    matrix = config["matrix"]
    if not matrix:
        why = "is missing; add it, with the agent's user_id and access_token"
        raise ConfigError(Problem(config.node.file, None, "matrix", why))
    matrix.keys("homeserver", "user_id", "access_token", "password", "encryption")
    instead = Field(reading, Node("--homeserver", None, homeserver))
    homeserver = read_homeserver(instead if homeserver else matrix["homeserver"])
    suffix = variable_suffix(agent_id)
    user = _setting(matrix["user_id"], f"MATRIX_USER_{suffix}")
    if user.value or not (user.variable and homeserver):
        read_user_id(matrix["user_id"])
    token = _setting(matrix["access_token"], f"MATRIX_TOKEN_{suffix}")
    password = _setting(matrix["password"], f"MATRIX_PASSWORD_{suffix}")
    if not password.in_config:
        beside = re.sub("(ACCESS_)?TOKEN", "PASSWORD", token.variable, count=1)
        beside = password.usual_variable if beside == token.variable else beside
        password = replace(password, value=reading.variables.get(beside, ""), variable=beside)
    admin_token = Node(".env", None, "${MATRIX_ADMIN_TOKEN:-}")
    credentials = Credentials(
        agent_id=agent_id,
        name=config["name"].text().strip() or agent_id,
        homeserver=homeserver,
        user_id=user,
        token=token,
        password=password,
        admin_token=formats.token(Field(reading, admin_token, "MATRIX_ADMIN_TOKEN")),
        registration_secret=reading.variables.get("MATRIX_REGISTRATION_SECRET", "").strip(),
    )
    if reading.problems:
        raise ConfigError(*reading.problems)
    return credentials


def other_user_of(variable: str, folder: Path, agent_id: str) -> str | None:
    """Another agent whose account would change with this variable."""
    for file in sorted(folder.glob("agents/*/config.yaml")):
        if (other := file.parent.name) != agent_id and not other.startswith("."):
            with suppress(ConfigError):
                nodes = _document(folder, other).find("matrix", "*")
                if any(isinstance(n.value, str) and variable in names_in(n.value) for n in nodes):
                    return other
    return None


def _document(folder: Path, agent_id: str) -> Node:
    def tree(file: str) -> Node:
        return parse(read_text(folder, file), file, [])

    nothing = Node("fleet.yaml", None, None)
    settings = tree("fleet.yaml") if os.path.lexists(folder / "fleet.yaml") else nothing
    defaults = next(settings.find("defaults"), nothing)
    return with_defaults(tree(f"agents/{agent_id}/config.yaml"), defaults)


def _setting(given: Field, usual_variable: str) -> Setting:
    written = given.node.value if isinstance(given.node.value, str) else ""
    found = _ONE_VARIABLE.fullmatch(written.strip())
    value = expand(written, given.reading.variables).text
    if not given.key.endswith("password"):
        value = value.strip()
    return Setting(given.key, value, found[1] if found else "", bool(given), usual_variable)
