"""The `tools` and `mcp` sections."""

import re
from collections.abc import Mapping
from dataclasses import replace

from mxfleet.config import formats, grants
from mxfleet.config.fields import Field
from mxfleet.config.problems import suggest
from mxfleet.config.variables import NAME as VARIABLE_NAME
from mxfleet.core.values.people import People
from mxfleet.core.values.settings import McpServer, PluginTool, ToolSettings

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # What every provider accepts.

# Each built-in tool: the list that bounds it, the arguments that it needs, and the optional ones.
BUILT_IN: Mapping[str, tuple[str, tuple[str, ...], tuple[str, ...]]] = {
    "current_time": ("", (), ("timezone",)),
    "ssh_command": ("", ("target", "command"), ()),
    "http_get": ("domains", ("url",), ()),
    "http_post": ("domains", ("url", "body"), ()),
    "read_file": ("paths", ("path",), ()),
    "matrix_send": ("rooms", ("room", "text"), ()),
    "ask_agent": ("agents", ("agent", "question"), ()),
}


def read_tools(field: Field, everyone: People, own_id: str) -> tuple[ToolSettings, ...]:
    return tuple(
        _built_in(name, entry, everyone, own_id)
        for name, entry in field.entries().items()
        if name in BUILT_IN
    )


def offered(field: Field, everyone: People, tools: Mapping[str, PluginTool]) -> list[PluginTool]:
    """Those of a plugin's tools that the `tools` section names, with their grants."""
    found = []
    for name, entry in field.entries().items():
        if tool := tools.get(name):
            grant = grants.grant(entry.keys("users", "approval"), everyone)
            found.append(replace(tool, spec=replace(tool.spec, grant=grant)))
        elif name not in BUILT_IN:
            mend = suggest(name, [*BUILT_IN, *tools])
            entry.fault(f"is neither a built-in tool nor one of plugin.py; {mend}")
    return found


def _built_in(name: str, field: Field, everyone: People, own_id: str) -> ToolSettings:
    bound = BUILT_IN[name][0]
    field.keys("users", "approval", *([bound] if bound else []))
    if bound and not field[bound].each():
        field[bound].fault(f"{name} reaches only the {bound} that are listed here; list one")
    agents = [_agent(entry, own_id) for entry in field["agents"].each()]
    return ToolSettings(
        name=name,
        grant=grants.grant(field, everyone),
        domains=tuple(map(_domain, field["domains"].each())),
        paths=tuple(formats.existing(each, folders_too=True) for each in field["paths"].each()),
        rooms=formats.rooms(field["rooms"]),
        agents=tuple(each for each in agents if each != own_id),
    )


def _domain(field: Field) -> str:
    what = 'a host such as example.org or "*.example.org", without https://, a port or a path'
    name, address = r"\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?", r"[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*"
    return field.matching(rf"(?i){name}|{address}|\[{address}\]", what).lower()


def _agent(field: Field, own_id: str) -> str:
    name = field.required("an agent's id").strip()
    # A list in the defaults is also read by the agents that it names.
    if name == own_id and field.node.file != "fleet.yaml":
        field.fault("an agent cannot ask itself; remove it")
    elif name not in (ids := field.reading.agent_ids):
        others = (each for each in ids if each != own_id)
        field.fault(f"no agent is named {field.written}; {suggest(name, others)}")
    return name


def read_mcp(field: Field, everyone: People) -> tuple[McpServer, ...]:
    entries = formats.named(field, TOOL_NAME)
    return tuple(_server(name, entry, everyone) for name, entry in entries.items())


def _server(name: str, field: Field, everyone: People) -> McpServer:
    field.keys("url", "token", "command", "env", "users", "approval", "read_only", "timeout")
    command = field["command"]
    if bool(field["url"]) == bool(command):
        field.fault("needs one of url and command; give just one")
    elif command and not (isinstance(command.node.value, tuple) and command.each()):
        command.expected("a list: the program, then each argument")
    for key, partner in (("token", "url"), ("env", "command")):
        if field[key] and not field[partner]:
            field[key].fault(f"is only for a server with a {partner}; remove it")
    env = field["env"].entries()
    for variable, entry in env.items():
        if not VARIABLE_NAME.fullmatch(variable):
            entry.fault("cannot be a variable's name; use ASCII letters, digits and _")
    return McpServer(
        name=name,
        url=formats.url(field["url"], "https://mcp.example.org/mcp") if field["url"] else "",
        token=formats.token(field["token"]),
        command=tuple(word.text() for word in command.each()),
        env={variable: entry.text() for variable, entry in env.items()},
        folder=(field.reading.folder / command.node.file).parent,
        grant=grants.grant(field, everyone),
        read_only=tuple(map(_tool_name, field["read_only"].each())),
        timeout=field["timeout"].duration(McpServer.timeout),
    )


def _tool_name(field: Field) -> str:
    what = "a list of the server's names for its tools that change nothing"
    return field.matching(r"(?i)(?!(?:true|false|yes|no)$)\S+", what)
