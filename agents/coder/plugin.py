"""A rule and a tool, written in Python."""

import ast
from datetime import UTC, datetime

from mxfleet import Message, rule, tool


@rule(command="epoch", help="Turn a Unix time into a date")
def epoch(message: Message) -> str:
    """Reply to `!epoch SECONDS` with that time as a UTC date."""
    try:
        return f"{datetime.fromtimestamp(float(message.args), UTC):%Y-%m-%d %H:%M:%S} UTC"
    except (ValueError, OverflowError, OSError):
        return "Give me the seconds since 1970, as in `!epoch 1700000000`."


@tool(read_only=True)
def check_syntax(code: str) -> str:
    """Check Python code for syntax errors, without running it."""
    try:
        ast.parse(code)
    except SyntaxError as error:
        return f"Line {error.lineno}: {error.msg}"
    return "The syntax is valid."
