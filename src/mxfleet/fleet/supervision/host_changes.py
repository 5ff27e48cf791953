"""Describes how a reload changes hosts and tags. A tag is a grant, so the operator must see it."""

from collections.abc import Iterator, Mapping

from mxfleet.config import Fleet
from mxfleet.core.text.host_summary import summarize
from mxfleet.core.values.settings import Target
from mxfleet.fleet.assembly import roster

MAX_TAGS = 20  # For each agent. Further tags are only named.
MAX_ADDRESSES = 5  # If more hosts have moved, they are only named.

Targets = Mapping[str, Target]


def host_changes(old: Fleet, new: Fleet) -> Iterator[tuple[str, str]]:
    """Yield an agent's ID and a line for each change. A disabled agent has no hosts."""
    before, after = ({each.id: each.ssh.targets for each in roster.enabled(f)} for f in (old, new))
    for agent_id in sorted(before.keys() | after.keys()):
        for line in describe(before.get(agent_id, {}), after.get(agent_id, {})):
            yield agent_id, line


def describe(old: Targets, new: Targets) -> Iterator[str]:
    """Yield a bounded number of lines that say what differs between two sets of targets."""
    if added := [name for name in new if name not in old]:
        yield f"hosts added: {summarize(added)}"
    if removed := [name for name in old if name not in new]:
        yield f"hosts removed: {summarize(removed)}"
    kept = [name for name in new if name in old]
    moved = [name for name in kept if _address(old[name]) != _address(new[name])]
    if len(moved) > MAX_ADDRESSES:
        yield f"address changed: {summarize(moved)}"
    else:
        for name in moved:
            yield f"address changed: {name}, from {_address(old[name])} to {_address(new[name])}"
    yield from _tag_changes(_members(old), _members(new))


def _address(target: Target) -> str:
    if target.local:
        return "this machine"
    host = f"[{target.host}]" if ":" in target.host else target.host
    hops = {hop.name: _address(hop) for hop in target.hops}
    way = f" through {hops.get(target.jump, target.jump)}" if target.jump else ""
    return f"{target.user}@{host}:{target.port}{way}"


def _members(targets: Targets) -> dict[str, dict[str, None]]:
    members: dict[str, dict[str, None]] = {}
    for target in targets.values():
        for tag in target.tags:
            members.setdefault(tag.lower(), {})[target.name] = None
    return members


def _tag_changes(
    old: Mapping[str, Mapping[str, None]], new: Mapping[str, Mapping[str, None]]
) -> Iterator[str]:
    changed = [tag for tag in sorted({*old, *new}) if old.get(tag) != new.get(tag)]
    for tag in changed[:MAX_TAGS]:
        before, after = old.get(tag, {}), new.get(tag, {})
        gained = summarize([name for name in after if name not in before])
        lost = summarize([name for name in before if name not in after])
        parts = (gained and f"gained {gained}", lost and f"lost {lost}")
        yield f"tag {tag} {'; '.join(filter(None, parts))}"
    if changed[MAX_TAGS:]:
        yield f"other tags changed: {summarize(changed[MAX_TAGS:])}"
