"""Quotes a value so that sh, bash, dash, zsh, fish and tcsh all read it back the same.

sshd passes a command line to the account's login shell, and does not say which shell that is.
"""

import re

SHELLS = ("sh", "fish", "tcsh")  # "sh" stands for bash, dash and zsh too.

# zsh expands `=ls` at a word's start and after `:` or `=`, and fish expands `%self`.
_PLAIN = re.compile(r"(?![=%])(?!.*[:=]=)[\w@%+=:,./-]+", re.ASCII)
_ESCAPED = re.compile(r"([\\!])")
_SH_QUOTES = r"""\\.|\$'(?:\\.|[^'\\])*'|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`"""
QUOTED = {
    "sh": re.compile(_SH_QUOTES, re.DOTALL),
    "fish": re.compile(r"""\\.|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""", re.DOTALL),
    "tcsh": re.compile(r"""\\.|'[^']*'|"[^"]*"|`[^`]*`""", re.DOTALL),
}
# Unquoted text before a value that stops each shell from treating the value's quotes as quotes.
_UNSAFE_BEFORE = {
    "sh": re.compile(r"(?:\$\w+|(?:^|[;&|(\n])\s*\w+)\[[^\]]*\Z"),  # A subscript is evaluated.
    "fish": re.compile(r"""['"]|(?:^|[\s;&|(])#[^\n]*\Z"""),
    "tcsh": re.compile(r"""['"`]|!\Z"""),
}


def is_plain(value: str) -> bool:
    """Whether the value is the same text to every shell without quotes."""
    return bool(_PLAIN.fullmatch(value))


def quote(value: str, before: str = "", after: str = "") -> str:
    """The value as shell text, to stand between `before` and `after`.

    Inside single quotes fish still reads `\\` and tcsh still reads `!`, so those two go outside.
    No quoting gets a line break through tcsh; the gate refuses control characters.
    """
    if is_plain(value) and not _merges(value, QUOTED["sh"].sub("_", before), after):
        return value
    parts = (
        "\\" + part if part in "\\!" else "'" + part.replace("'", "'\"'\"'") + "'"
        for part in _ESCAPED.split(value)
        if part
    )
    return "".join(parts) or "''"


def _merges(value: str, before: str, after: str) -> bool:
    """Whether a plain value would join the text around it to make shell syntax."""
    in_variable = re.search(r"\$\w+:?\Z", before)
    in_braces = before.count("{") > before.count("}") and re.search(r",|\.\.", value)
    descriptor = value.isdigit() and after.startswith(("<", ">"))
    assignment = "=" in value and re.search(r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*\w*\Z", before)
    return bool(in_variable or in_braces or descriptor or assignment)


def misreads(shell: str, before: str) -> bool:
    """Whether this shell could treat a quoted value as code when it follows `before`."""
    return bool(_UNSAFE_BEFORE[shell].search(QUOTED[shell].sub("_", before)))
