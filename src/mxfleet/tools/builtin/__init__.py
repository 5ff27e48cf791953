"""The table of built-in tools.

To add a tool, write a module with a `Declaration` in this package, and add one line to the table.
Reading a config imports the tools that it names, so a module here must be cheap to import.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mxfleet.tools.builtin.base import Declaration

# Maps each tool's name to its declaration, as "module:attribute".
BUILT_IN = {
    "current_time": "current_time:TOOL",
    "ssh_command": "external:SSH_COMMAND",
    "http_get": "http:GET",
    "http_post": "http:POST",
    "read_file": "read_file:TOOL",
    "matrix_send": "matrix_send:TOOL",
    "ask_agent": "external:ASK_AGENT",
}


def declaration(name: str) -> "Declaration":
    """Import the declaration of one of the tools in `BUILT_IN`."""
    found: Declaration = resolve_name(f"{__name__}.{BUILT_IN[name]}")
    return found
