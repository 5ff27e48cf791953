"""Joins rooms, beside the sync loop: a join may hang or fail.

An invite is kept until the room is joined or it is withdrawn. One that the config does not admit
is kept too, so that mending the config is enough.
"""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass

import structlog

from mxfleet.matrix.account.session import note
from mxfleet.matrix.aliases import Aliases
from mxfleet.matrix.api import RateLimited, Refused, Unavailable, path
from mxfleet.matrix.connection import Connection

log = structlog.get_logger()

REVIEW_INTERVAL = 60.0
JOIN_TIMEOUT = 60.0
MOST_REFUSALS = 6
MOST_KEPT = 1000


@dataclass(frozen=True)
class Invite:
    by: str
    replaces: str = ""  # The old room, if this is an upgrade and not an invite proper.


class Invites:
    def __init__(
        self, connection: Connection, aliases: Aliases, objection: Callable[[str, str], str]
    ) -> None:
        """`objection(user, room)` says why that user is not listened to there, if so."""
        self._connection = connection
        self._aliases = aliases
        self._objection = objection
        self._prefix = note(connection.user, "invite/")
        self._pending: dict[str, Invite] = {}
        self._joins: dict[str, asyncio.Task[None]] = {}
        self._logged: set[str] = set()
        self.review = asyncio.Event()

    async def load(self) -> None:
        for name, kept in (await self._connection.notes.under(self._prefix)).items():
            self._pending[name.removeprefix(self._prefix)] = Invite(**json.loads(kept))

    def add(self, room: str, invite: Invite) -> dict[str, str | None]:
        """The result is to be committed, and `review` then set."""
        if invite.replaces and room in self._pending:
            return {}
        if len(self._pending) >= MOST_KEPT and self._objection(invite.by, room):
            return {}
        self.drop(room)
        self._pending[room] = invite
        return {self._prefix + room: json.dumps(asdict(invite))}

    def drop(self, room: str) -> dict[str, str | None]:
        self._logged.discard(room)
        if join := self._joins.pop(room, None):
            join.cancel()
        return {self._prefix + room: None} if self._pending.pop(room, None) else {}

    async def run(self, tasks: asyncio.TaskGroup) -> None:
        """For ever: keep the aliases fresh, and start a join for each invite that is admitted."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(REVIEW_INTERVAL):
                    await self.review.wait()
            self.review.clear()
            await self._aliases.refresh()
            for room, invite in self._pending.items():
                if room in self._joins:
                    continue
                if why := self._objection(invite.by, room):
                    self._log_once(room, invite, why)
                else:
                    self._joins[room] = tasks.create_task(self._join(room, invite))

    def _log_once(self, room: str, invite: Invite, why: str) -> None:
        if room in self._logged:
            return
        self._logged.add(room)
        if invite.replaces:
            log.warning("not following a room's upgrade", old=invite.replaces, new=room, why=why)
        else:
            log.info("ignored an invite", room=room, sender=invite.by, why=why)

    async def _join(self, room: str, invite: Invite) -> None:
        # A room's ID may name no server, so the inviter's is the way in.
        via = dict.fromkeys(("via", "server_name"), invite.by.partition(":")[2])
        refusals, pause = 0, 0.5
        while not self._objection(invite.by, room):
            try:
                api = self._connection.api
                await api.once("POST", path("join", room), {}, via, timeout=JOIN_TIMEOUT)
            except RateLimited as limit:
                await asyncio.sleep(limit.wait)
                continue
            except Unavailable as error:
                log.debug("a join failed, and will be tried again", room=room, why=str(error))
                with suppress(Refused):  # An outage is waited out here, so `pause` stays short.
                    await self._connection.api.call("GET", path("account", "whoami"))
            except Refused as error:
                # Over federation an invite can arrive before the room knows of it.
                if (refusals := refusals + 1) == MOST_REFUSALS:
                    log.warning("cannot join: invite the agent again", room=room, why=str(error))
                    return
            else:
                log.info("joined a room", room=room, invited_by=invite.by)
                return
            await asyncio.sleep(pause)
            pause = min(pause * 2, 60)
        del self._joins[room]
