"""The notes that say which incidents may have a silence, so that polling survives a restart."""

import json
from dataclasses import asdict

from mxfleet.core.values.silence import Watch
from mxfleet.runtime.agent_context import AgentContext
from mxfleet.store.kv import KVStore

WATCH = "silence/watch/"  # Followed by the incident's ID.
SOURCE = "silence/source/"  # Followed by a hook's name. It holds an Alertmanager's URL.


class Watches:
    """One agent's watches."""

    def __init__(self, context: AgentContext) -> None:
        self._notes = KVStore(context.database, context.agent.id)
        self._url = service.url if (service := context.agent.monitoring.alertmanager) else ""

    async def all(self) -> dict[str, Watch]:
        """Return every watch, by its incident's ID."""
        notes = await self._notes.by_suffix(WATCH)
        return {incident: Watch(**json.loads(note)) for incident, note in notes.items()}

    async def get(self, incident_id: str) -> Watch | None:
        """Return an incident's watch."""
        note = await self._notes.get(WATCH + incident_id)
        return Watch(**json.loads(note)) if note else None

    async def add(self, incident_id: str, watch: Watch) -> None:
        """Store an incident's watch, in place of any earlier one."""
        await self._notes.change({WATCH + incident_id: json.dumps(asdict(watch))})

    async def remove(self, incident_id: str, watch: Watch) -> None:
        """Remove this watch, unless a later `!silence` has replaced it."""
        if await self.get(incident_id) == watch:
            await self._notes.change({WATCH + incident_id: None})

    async def is_source(self, hook: str, *, listed: bool) -> bool:
        """Whether this Alertmanager has ever listed one of the hook's alerts. `listed` is now."""
        known = await self._notes.get(SOURCE + hook) == self._url
        if listed and not known:
            await self._notes.change({SOURCE + hook: self._url})
        return listed or known
