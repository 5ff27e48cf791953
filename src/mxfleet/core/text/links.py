"""Formats untrusted links: only http(s), never shortened, and always showing their host."""

import re

from mxfleet.core.text import markdown

MAX_URL_LENGTH = 8000

# No user name, backslash or escape before the path, since those can disguise the host.
_URL = re.compile(
    r"https?://(?P<host>[\w.-]+|\[[0-9a-f:.]+\])(?::[0-9]+)?(?:[/?#]\S*)?", re.IGNORECASE
)
_ENDS_OR_ALTERS_A_URL = re.compile(r"[\\`()<>|]|&(?=#?\w+;)")


def host_of(url: str) -> str:
    """Return the URL's host in ASCII, to expose look-alike letters, or "" if it is not allowed."""
    found = _URL.fullmatch(url) if len(url) <= MAX_URL_LENGTH and url.isprintable() else None
    try:
        return found["host"].encode("idna").decode() if found else ""
    except UnicodeError:
        return ""


def link(url: str, label: str = "") -> str:
    """Format a link with its host beside it, or as plain text if the URL is not allowed."""
    host = host_of(url)
    # Clients link a bare URL themselves. A label that looks like a URL gets the real one too.
    if not label or label == url:
        return markdown.escape(url)
    if not host or "://" in label:
        return markdown.escape(f"{label} ({url})")
    target = _ENDS_OR_ALTERS_A_URL.sub(r"\\\g<0>", url)
    return f"[{markdown.escape(label)}]({target}) ({markdown.escape(host)})"


def shorten(text: str, limit: int) -> str:
    """Cut text to `limit` characters. Its first three URLs stay whole and are not counted."""
    if len(text) <= limit:
        return text
    parts = re.split(rf"(https?://\S{{1,{MAX_URL_LENGTH}}})", text, maxsplit=3)
    for at in range(0, len(parts), 2):
        words = parts[at]
        if len(words) > limit:
            parts[at] = f"{words[:limit]}… " if limit else " … " if words.strip() else " "
        limit = max(0, limit - len(words))
    return "".join(parts).rstrip()
