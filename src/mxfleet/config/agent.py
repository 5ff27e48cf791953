"""One agent's config.yaml, with the fleet's defaults under it."""

from collections.abc import Mapping
from dataclasses import replace

from mxfleet.config import formats, grants, tools
from mxfleet.config.document import Node
from mxfleet.config.fields import Field
from mxfleet.config.llm import read_llm
from mxfleet.config.plugins import Plugin, load_plugin
from mxfleet.config.rules import read_rule
from mxfleet.config.ssh import read_ssh
from mxfleet.config.triggers import read_schedule, read_webhook
from mxfleet.config.workspace import read_workspace
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.people import Access
from mxfleet.core.values.settings import MatrixAccount

KEYS = (
    *("name", "description", "enabled", "language", "matrix", "access", "limits", "rules"),
    *("llm", "tools", "mcp", "ssh", "workspace", "schedules", "webhooks", "audit", "mask"),
    "retention",
)


def with_defaults(own: Node, defaults: Node) -> Node:
    if isinstance(defaults.value, Mapping) and not any(own.find("matrix")):
        others = {key: node for key, node in defaults.value.items() if key != "matrix"}
        defaults = replace(defaults, value=others)
    return _merge(own, defaults)


def _merge(own: Node, under: Node) -> Node:
    entries = {} if own.value is None else own.value
    if not isinstance(entries, Mapping) or not isinstance(under.value, Mapping):
        return own
    # One provider must never be sent the key that was meant for another.
    providers = [str(node.value).lower() for side in (own, under) for node in side.find("provider")]
    if len(set(providers)) > 1:
        return own
    merged = dict(under.value)
    for key, node in entries.items():
        merged[key] = _merge(node, merged[key]) if key in merged else node
    return replace(own, value=merged)


def read_agent(agent_id: str, field: Field) -> Agent:
    field.keys(*KEYS)
    # In a terminal, what only a homeserver needs may be missing or wrong.
    online = Field(field.reading.afresh(), field.node) if field.reading.offline else field
    matrix = _matrix(online["matrix"]) if field["matrix"] else None
    access = _access(online["access"], in_matrix=bool(matrix))
    limits, audit = field["limits"].keys("messages_per_minute"), online["audit"].keys("room")
    agent = Agent(
        id=agent_id,
        name=field["name"].text().strip() or agent_id,
        description=field["description"].text().strip(),
        enabled=field["enabled"].flag(True),
        language=field["language"].choice(("en", "es"), Agent.language),
        matrix=matrix,
        access=access,
        messages_per_minute=limits["messages_per_minute"].whole(Agent.messages_per_minute),
        llm=read_llm(field["llm"]),
        tools=tools.read_tools(field["tools"], access.users, agent_id),
        mcp=tools.read_mcp(field["mcp"], access.users),
        ssh=read_ssh(field["ssh"]),
        workspace=read_workspace(field["workspace"], access.users),
        audit_room=formats.room(audit["room"]) if audit["room"].text() else "",
        mask_patterns=tuple(formats.regex(entry).pattern for entry in field["mask"].each()),
        retention=field["retention"].duration(None),
    )
    if not agent.enabled and field.reading.problems:
        return agent  # It can be of no use, so its plugin.py is not run.
    if plugin := load_plugin(field.reading, agent_id):
        offered = tools.offered(field["tools"], access.users, plugin.tools)
        agent = replace(agent, plugin_tools=(*offered, *plugin.rule_tools.values()))
    rules = [read_rule(entry, agent) for entry in field["rules"].each()]
    webhooks = formats.named(online["webhooks"], tools.TOOL_NAME)
    return replace(
        agent,
        rules=(*rules, *(plugin or Plugin()).rules),
        schedules=tuple(read_schedule(entry, agent) for entry in online["schedules"].each()),
        webhooks=tuple(read_webhook(name, entry, agent) for name, entry in webhooks.items()),
    )


def read_outline(agent_id: str, salvaged: Field) -> Agent:
    """Whether an agent whose file is not YAML is enabled, and its user ID."""
    field = Field(salvaged.reading.afresh(), salvaged.node)
    account = MatrixAccount("", read_user_id(field["matrix"]["user_id"]))
    return Agent(agent_id, enabled=field["enabled"].flag(True), matrix=account)


def read_user_id(field: Field) -> str:
    return field.matching(grants.USER_ID, 'the agent\'s user ID, such as "@bot:example.org"')


def read_homeserver(field: Field) -> str:
    """Empty if it is left out, also by an empty `${NAME:-}`: the user ID then leads to it."""
    if not field or (str(field.node.value).endswith(":-}") and not field.text()):
        return ""
    return formats.url(field, "https://matrix.example.org").rstrip("/")


def _matrix(field: Field) -> MatrixAccount:
    field.keys("homeserver", "user_id", "access_token", "password", "encryption")
    encryption = field["encryption"]
    if isinstance(encryption.node.value, str):
        encryption.fault("must be a mapping, such as {enabled: false}")
    encryption.keys("enabled", "recovery_key", "pickle_key", "signed_devices_only")
    token, password = field["access_token"], field["password"]
    account = MatrixAccount(
        homeserver=read_homeserver(field["homeserver"]),
        user_id=read_user_id(field["user_id"]),
        access_token=formats.token(token),
        password=password.text(),
        encryption=encryption["enabled"].flag(True),
        recovery_key=encryption["recovery_key"].text().strip(),
        pickle_key=encryption["pickle_key"].text(),
        signed_devices_only=encryption["signed_devices_only"].flag(False),
    )
    if not account.access_token and not account.password and token.sound and password.sound:
        if password:
            password.expected("the account's password (or give its access token)")
        else:
            token.expected("the account's access token (or give matrix.password)")
    return account


def _access(field: Field, *, in_matrix: bool) -> Access:
    field.keys("users", "blocked", "bots", "rooms", "mention_only")
    users = field["users"]
    return Access(
        users=grants.somebody(users, "who may talk to it") if in_matrix else grants.people(users),
        blocked=grants.people(field["blocked"]),
        bots=grants.people(field["bots"]),
        rooms=formats.rooms(field["rooms"]),
        mention_only=formats.rooms(field["mention_only"]),
    )
