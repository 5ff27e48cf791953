"""Gathers the facts about a sender that the gate needs, as they are right now."""

import asyncio

from mxfleet.core.policy.gate import Caller
from mxfleet.core.values.journal import Identified, Turn
from mxfleet.core.values.messages import Message
from mxfleet.core.values.people import Identity, Trust, is_matrix_user
from mxfleet.runtime.active_turn import Task
from mxfleet.runtime.agent_context import Bundle
from mxfleet.store import identities, restores

DEVICE_LOOKUP_TIMEOUT = 2.0  # A cancel does not wait longer than this for the sender's keys.


async def identify(bundle: Bundle, turn: Turn, *, prove: bool, by_model: bool = False) -> Caller:
    trigger, changed = turn.trigger, False
    identity = Identity(Trust.PLAIN, device=turn.sender.device)
    if prove and _can_be_proven(bundle, turn):
        identity = await bundle.chat.verify(trigger.sender)
        pin = await identities.see(bundle.database, turn.user, identity.master_key)
        changed = bool(pin and identity.master_key and pin.key != identity.master_key)
    return Caller(
        user=turn.user,
        rooms=bundle.chat.names(trigger.conversation.room),
        device=identity.device,
        trust=identity.trust,
        identity_changed=changed,
        age=turn.age(bundle.clock()),
        by_model=by_model,
        relayed=isinstance(trigger, Message) and bool(trigger.via),
        before_restore=await restores.restored_since(bundle.database, trigger.sent_at),
    )


async def note_device(task: Task, device: str) -> None:
    """Journal the sender's real device if their message names another, for the audit log."""
    if device != task.turn.sender.device:
        await task.record(Identified("", device), closes=False)


async def look_up_device(task: Task) -> None:
    """Find the sender's real device, for an act that any of their devices may perform."""
    if not _can_be_proven(task.bundle, task.turn):
        return
    try:
        async with asyncio.timeout(DEVICE_LOOKUP_TIMEOUT):
            device = (await task.bundle.chat.verify(task.turn.trigger.sender)).device
    except TimeoutError:
        device = ""
    await note_device(task, device)


def _can_be_proven(bundle: Bundle, turn: Turn) -> bool:
    return bundle.agent.ssh.trust != "any" and is_matrix_user(turn.user)
