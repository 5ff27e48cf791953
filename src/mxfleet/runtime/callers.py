"""Gathers the facts about a sender that the gate needs, as they are right now."""

from mxfleet.core.gate import Caller
from mxfleet.core.journal import Turn
from mxfleet.core.messages import Message
from mxfleet.core.people import Identity, Trust, is_matrix_user
from mxfleet.runtime.bundle import Bundle
from mxfleet.store import identities, restores


async def identify(bundle: Bundle, turn: Turn, *, prove: bool, by_model: bool = False) -> Caller:
    trigger, identity, changed = turn.trigger, Identity(Trust.PLAIN), False
    if prove and bundle.agent.ssh.trust != "any" and is_matrix_user(turn.user):
        identity = await bundle.chat.verify(trigger.sender)
        pin = await identities.see(bundle.database, turn.user, identity.master_key)
        changed = bool(pin and identity.master_key and pin.key != identity.master_key)
    return Caller(
        user=turn.user,
        rooms=bundle.chat.names(trigger.conversation.room),
        device=trigger.sender.device,
        trust=identity.trust,
        identity_changed=changed,
        age=turn.age(bundle.clock()),
        by_model=by_model,
        relayed=isinstance(trigger, Message) and bool(trigger.via),
        before_restore=await restores.restored_since(bundle.database, trigger.sent_at),
    )
