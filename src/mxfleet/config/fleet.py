"""A fleet's folder: .env, fleet.yaml and every agent."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from mxfleet.config import formats, grants
from mxfleet.config.agent import KEYS, read_agent, read_outline, with_defaults
from mxfleet.config.database import read_database, secrets_of
from mxfleet.config.document import Node, parse
from mxfleet.config.fields import Field, Reading
from mxfleet.config.files import read_text
from mxfleet.config.network import proxy_secrets, read_network
from mxfleet.config.problems import ConfigError, Problem
from mxfleet.config.salvage import salvage
from mxfleet.config.secrets import secrets_in
from mxfleet.config.variables import read_env
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.database import Postgres
from mxfleet.core.values.network import Network
from mxfleet.core.values.people import SCHEDULE, TERMINAL

AGENT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
AGENT_ID_FORM = "up to 64 ASCII letters, digits, _ and -, starting with a letter or digit"


@dataclass(frozen=True)
class Fleet:
    folder: Path
    data: Path
    postgres: Postgres | None  # Without it, the state is in SQLite under `data`.
    listen: tuple[str, int] | None
    agents: Mapping[str, Agent]  # The sound ones, disabled or not.
    disabled: frozenset[str]  # Their problems are no errors, and are not in `broken`.
    broken: Mapping[str, tuple[Problem, ...]]
    # These three cover broken and disabled agents too, as far as can be told.
    user_ids: Mapping[str, str]
    secrets: frozenset[str] = field(repr=False)
    private: tuple[Path, ...]  # What no tool may read.
    network: Network = Network()


def load_fleet(
    folder: Path, environ: Mapping[str, str] = os.environ, *, offline: bool = False
) -> Fleet:
    """Raises ConfigError only if no agent could run. It runs each plugin.py, and so may block."""
    folder = Path(os.path.realpath(folder))
    ids = _agent_ids(folder)
    env_file = read_env(folder)
    variables, network = {**env_file, **environ}, read_network(folder, env_file, environ)
    settings, postgres, listen = _read_settings(folder, variables)
    shared = replace(settings.reading, agent_ids=tuple(ids), offline=offline)
    defaults = settings["defaults"].node
    secrets = secrets_in(defaults, variables) | secrets_of(postgres) | proxy_secrets(network)
    private = [folder / name for name in (".env", "data", "fleet.yaml")]
    configs, agents = {}, {}
    for agent_id in ids:
        config = configs[agent_id] = _open_config(agent_id, shared, defaults)
        agents[agent_id] = (read_agent if config else read_outline)(agent_id, config)
        secrets |= secrets_in(config.node, variables)
        private += [folder / "agents" / agent_id / name for name in ("config.yaml", "plugin.py")]
        private += _named_files(config.node, shared)
    disabled = frozenset(name for name, agent in agents.items() if not agent.enabled)
    user_ids = {name: agent.user_id for name, agent in agents.items() if agent.user_id}
    _check_accounts(configs, {name: user_ids[name] for name in user_ids if name not in disabled})
    problems = {name: _tidy(config.reading.problems, secrets) for name, config in configs.items()}
    excused = frozenset() if offline else disabled  # A terminal can talk to a disabled agent.
    return Fleet(
        folder=folder,
        data=folder / "data",
        postgres=postgres,
        listen=listen,
        agents={name: agent for name, agent in agents.items() if not problems[name]},
        disabled=disabled,
        broken={name: found for name, found in problems.items() if found and name not in excused},
        user_ids=user_ids,
        secrets=frozenset(secrets),
        private=tuple(dict.fromkeys(private)),
        network=network,
    )


def _agent_ids(folder: Path) -> list[str]:
    try:
        if not folder.is_dir():
            why = "there is no such folder; mend the path, or make a fleet with `mxfleet init`"
        elif not (folder / "agents").is_dir():
            why = "has no agents folder; name the fleet with -C DIR, or make one: `mxfleet init`"
        else:
            # A config.yml is listed so that its owner is told, not left wondering.
            return sorted(
                each.name
                for each in (folder / "agents").iterdir()
                if not each.name.startswith(".")
                and each.is_dir()
                and (not os.access(each, os.X_OK) or any(each.glob("config.y*ml")))
            )
    except OSError as error:
        why = f"cannot be read ({error.strerror}); check its owner and mode"
    raise ConfigError(Problem(str(folder), None, "", why))


def _read_settings(
    folder: Path, variables: Mapping[str, str]
) -> tuple[Field, Postgres | None, tuple[str, int] | None]:
    problems: list[Problem] = []
    node = Node("fleet.yaml", None, None)
    if os.path.lexists(folder / node.file):
        node = parse(read_text(folder, node.file), node.file, problems)
    elif os.path.lexists(folder / "fleet.yml"):
        problems.append(Problem("fleet.yml", None, "", "is not read; rename it to fleet.yaml"))
    groups: dict[str, Node] = {}
    settings = Field(Reading(folder, variables, groups=groups, problems=problems), node)
    settings.keys("database", "http", "groups", "defaults")["defaults"].keys(*KEYS)
    postgres = read_database(settings["database"])
    listen = _listen(settings["http"].keys("listen")["listen"])
    entries = formats.named(settings["groups"])
    groups |= {name: entry.node for name, entry in entries.items()}
    for name, entry in entries.items():
        if name in (TERMINAL, SCHEDULE):
            entry.fault("is the name of a sender outside Matrix; rename the group")
        grants.people(entry)
    # A group's unset variable stops only the agents that use the group.
    fatal = [each for each in problems if not (each.variable and each.key.startswith("groups."))]
    if fatal:
        raise ConfigError(*_tidy(fatal, secrets_in(node, variables)))
    return settings, postgres, listen


def _listen(field: Field) -> tuple[str, int] | None:
    if not field.text():
        return None
    what = 'an address and a port, such as "127.0.0.1:8750"'
    address = field.matching(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}", what)
    host, _, port = address.rpartition(":")
    if not 0 < int(port or 0) < 65536:
        field.expected(what)
    return host.strip("[]"), int(port or 0)


def _open_config(agent_id: str, shared: Reading, defaults: Node) -> Field:
    reading = shared.afresh()
    file, misnamed = f"agents/{agent_id}/config.yaml", f"agents/{agent_id}/config.yml"
    if not AGENT_ID.fullmatch(agent_id):
        why = f"the folder's name is the agent's id; rename it, with {AGENT_ID_FORM}"
        reading.problems.append(Problem(f"agents/{agent_id}", None, "", why))
    if not os.path.lexists(shared.folder / file) and os.path.lexists(shared.folder / misnamed):
        reading.problems.append(Problem(misnamed, None, "", "must be renamed to config.yaml"))
        file = misnamed
    text = ""
    try:
        text = read_text(shared.folder, file)
        if not text.strip():
            raise ConfigError(Problem(file, None, "", "is empty; give it at least `name: NAME`"))
        return Field(reading, with_defaults(parse(text, file, reading.problems), defaults))
    except ConfigError as error:
        reading.problems.extend(error.problems)
        return Field(reading, salvage(text, file), present=False)


def _named_files(config: Node, shared: Reading) -> list[Path]:
    nodes = (*config.find("ssh", "targets", "*", "key_file"), *config.find("lines", "key_file"))
    nodes += (*config.find("ssh", "targets", "*", "known_hosts"),)
    nodes += (*config.find("llm", "system_prompt_file"),)
    fields = (Field(shared.afresh(), node) for node in nodes)
    return [formats.path(each) for each in fields if each.text().strip()]


def _check_accounts(configs: Mapping[str, Field], user_ids: Mapping[str, str]) -> None:
    for name, user in user_ids.items():
        if twins := [other for other in user_ids if user_ids[other] == user and other != name]:
            why = f"is the account of {twins[0]} too; give each agent its own"
            configs[name]["matrix"]["user_id"].fault(why)


def _tidy(problems: list[Problem], secrets: set[str]) -> tuple[Problem, ...]:
    """In the order of the files, and masked: a plugin's error can quote anything."""
    mask = Mask(secrets) if problems else str
    masked = dict.fromkeys(replace(each, message=mask(each.message)) for each in problems)
    return tuple(sorted(masked, key=lambda each: (each.file, each.line or 0)))
