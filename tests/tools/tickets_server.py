"""A real MCP server, for the tests: on stdio, or over HTTP on the port given as its argument."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("tickets", log_level="CRITICAL")


def note(word):
    with Path("calls").open("a") as file:
        print(word, file=file)


@server.tool()
def echo(text: str) -> str:
    """Say it back."""
    print(text, file=sys.stderr, flush=True)
    return text


@server.tool(name="who.asks")
def who_asks(context: Context) -> str:
    return context.request_context.request.headers.get("authorization", "")


@server.tool()
def environment() -> str:
    return json.dumps(dict(os.environ))


@server.tool()
def fail() -> str:
    raise ValueError("no such ticket")


@server.tool()
async def hang() -> str:
    note("hang")
    await asyncio.sleep(600)


@server.tool()
def crash() -> str:
    note("crash")
    os._exit(1)


@server.tool()
def start_child() -> str:
    child = subprocess.Popen(["/bin/sh", "-c", "trap '' TERM; exec sleep 120"])
    return f"{os.getpid()} {child.pid}"


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    print("a banner that is no JSON", flush=True)
    server.run()
