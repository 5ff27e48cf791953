"""The `mxfleet schema` command."""

import json
from enum import StrEnum
from typing import Annotated

import typer


class ConfigFile(StrEnum):
    """The files that have a schema."""

    AGENT = "agent"
    FLEET = "fleet"


def schema(file: Annotated[ConfigFile, typer.Argument()] = ConfigFile.AGENT) -> None:
    """Print the JSON Schema of an agent's config.yaml, or of fleet.yaml.

    Example: mxfleet schema agent > agent.schema.json
    """
    from mxfleet.config.keys.schema import json_schema
    from mxfleet.config.sections.agent import AgentKeys
    from mxfleet.config.sections.fleet import FleetKeys

    typer.echo(json.dumps(json_schema(AgentKeys if file == "agent" else FleetKeys), indent=2))
