"""Names an MCP server's tools so that every provider takes them and none hides another."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

LONGEST = 64


@dataclass(frozen=True)
class Namer:
    """A name never depends on which servers are up, so an approval cannot pass to another tool."""

    server: str
    all_servers: Collection[str]
    taken: Collection[str]

    def __call__(self, tools: Collection[str]) -> dict[str, str]:
        """Our name for each of the server's."""
        plain = {tool: _valid(f"{self.server}_{tool}") for tool in tools}
        uses = Counter(plain.values())
        names = {}
        for tool, name in plain.items():
            shared = uses[name] > 1 and name != f"{self.server}_{tool}"
            if shared or len(name) > LONGEST or name in self.taken or self._is_anothers(name):
                digest = hashlib.sha256(ascii((self.server, tool)).encode()).hexdigest()
                name = f"{name[: LONGEST - 9]}_{digest[:8]}"
            names[tool] = name
        return names

    def _is_anothers(self, name: str) -> bool:
        """`git_hub_search` belongs to the server `git_hub`, not to `git`."""
        return any(
            name.startswith(_valid(f"{other}_"))
            for other in self.all_servers
            if other != self.server and len(_valid(other)) >= len(_valid(self.server))
        )


def _valid(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if re.match(r"[A-Za-z_]", name) else f"_{name}"
