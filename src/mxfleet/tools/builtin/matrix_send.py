"""`matrix_send`."""

from mxfleet.core.ports import CallContext, Chat, Undeliverable
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.messages import Conversation, Post
from mxfleet.core.values.settings import ToolSettings
from mxfleet.core.values.tool_calls import Job, Outcome, Status, ToolSpec
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say
from mxfleet.tools import schema
from mxfleet.tools.waiting import Interruption, interrupted, within

TIMEOUT = 60


class MatrixSend:
    def __init__(self, settings: ToolSettings, chat: Chat, mask: Mask, language: Language) -> None:
        self._rooms, self._chat, self._mask, self._language = settings.rooms, chat, mask, language
        self.spec = ToolSpec(
            settings.name,
            f"Send a message to another Matrix room. Allowed rooms: {', '.join(settings.rooms)}.",
            schema.arguments(
                room=schema.text("One of the allowed rooms.", 255),
                text={**schema.text("The message, in Markdown.", 16_000), "minLength": 1},
            ),
            grant=settings.grant,
        )

    async def run(self, job: Job, context: CallContext) -> Outcome:
        sending = self._send(job.arguments["room"], job.arguments["text"], context.key)
        result = await within(TIMEOUT, context.cancelled, sending)
        if isinstance(result, Interruption):
            return interrupted(result, TIMEOUT, self._language, effects=True)
        return result

    async def _send(self, room: str, text: str, key: str) -> Outcome:
        # Only listed aliases are looked up: a look-up carries its text to the alias's server.
        if room not in self._rooms and room not in [
            await self._chat.resolve(listed) for listed in self._rooms
        ]:
            why = say.ROOM_NOT_LISTED(self._language, room=room, rooms=", ".join(self._rooms))
            return Outcome(Status.REFUSED, why=why)
        room_id = await self._chat.resolve(room)
        if room_id is None:
            return Outcome(Status.FAILED, why=say.ROOM_NOT_FOUND(self._language, room=room))
        try:
            await self._chat.send(Conversation(room_id), Post(self._mask(text)), f"{key}/sent")
        except Undeliverable:
            return Outcome(Status.FAILED, why=say.ROOM_CLOSED(self._language, room=room))
        return Outcome(Status.OK, say.SENT(self._language, room=room))
