"""Keeps secrets out of rooms, logs and models."""

import re
from collections.abc import Iterable

from mxfleet.core import markdown

HIDDEN = "•••"
SHORTEST_SECRET = 6  # Masking anything shorter would garble ordinary words.


class Mask:
    """Replaces known secrets, and whatever the operator's patterns match."""

    def __init__(self, secrets: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        kept = {secret for secret in secrets if len(secret) >= SHORTEST_SECRET}
        self._secrets = sorted(kept | set(map(markdown.escape, kept)), key=len, reverse=True)
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        for pattern in self._patterns:
            text = pattern.sub(lambda found: HIDDEN if found[0] else "", text)
        return text
