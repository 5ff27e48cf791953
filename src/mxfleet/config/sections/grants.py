"""Lists of people, and the approval that an action needs."""

import re
from dataclasses import replace

from mxfleet.config.keys import types
from mxfleet.config.keys.declare import Key, Keys, Type
from mxfleet.config.keys.formats import SERVER
from mxfleet.config.keys.types import either, list_of
from mxfleet.config.parsing.fields import Field
from mxfleet.config.problems import suggest
from mxfleet.core.values.people import SCHEDULE, TERMINAL, WEBHOOK, People, is_glob
from mxfleet.core.values.tool_calls import Approval, Grant

USER_ID = re.compile(rf"@[^\s:*?,]+:{SERVER}")
_GLOB = re.compile(r"@[^\s:,]+:[\w.:*?\[\]-]+")
_PERSON = 'a user ID such as "@ana:example.org"'


def _people(field: Field) -> People:
    entries = {str(entry.node.value): entry for entry in field.each()}
    names = (name for entry in entries.values() for name in _names(entry))
    return People(tuple(dict.fromkeys(names)))


people = Type("people", list_of(types.text), _people)


def _names(entry: Field) -> tuple[str, ...]:
    """The people that one entry stands for: its own name, or the members of a group."""
    name, groups = entry.required(_PERSON).strip(), entry.context.groups
    if name in groups and entry.key.startswith("groups."):
        entry.report("a group cannot hold a group; list the people")
    elif name in groups:
        return people(Field(entry.context, groups[name], f"groups.{name}")).names
    elif (
        name in (TERMINAL, SCHEDULE)
        or (name.startswith(WEBHOOK) and types.NAME.fullmatch(name.removeprefix(WEBHOOK)))
        or (_GLOB if is_glob(name) else USER_ID).fullmatch(name)
    ):
        return (name,)
    elif types.NAME.fullmatch(name) and name == entry.node.value:
        fix = suggest(name, groups, f"add it under groups there, or write {_PERSON}")
        entry.report(f"fleet.yaml has no group {entry.written}; {fix}")
    else:
        entry.expected(f'{_PERSON}, a glob such as "@*:example.org", or a group')
    return ()


def somebody(what: str) -> Type[People]:
    """A list of people that cannot be empty. `what` describes them in errors."""

    def read(field: Field) -> People:
        if not field.each():
            field.report(f'names nobody; list {what}, such as ["@ana:example.org"]')
        return people(field)

    return replace(people, read=read)


class ApprovalKeys(Keys, of=Approval):
    """An approval by other people. The person who asked never counts."""

    count = Key(types.integer(), default=1)
    """How many people must approve."""
    by = Key(people)
    """Who may approve, each named in full. The default is `users`."""
    expires = Key(types.duration)
    """How long the request waits."""


_PRESETS = {"none": None, "confirm": Approval(), "second_person": Approval(count=1)}
approval = either(types.choice(*_PRESETS), ApprovalKeys.type())


def read_approval(field: Field, users: People) -> Approval | None:
    """Read an `approval` key. `users` are the approvers, unless it names others."""
    if not field:
        return None
    if field.is_mapping:
        values = ApprovalKeys.read(field)
        by, wanted = values.pop("by", users), Approval(**values)
    else:
        what = "none, confirm, second_person, or such as {count: 2, by: [leads]}"
        preset = _PRESETS.get(field.matching(f"(?ai){'|'.join(_PRESETS)}", what).lower())
        if not preset or not preset.count:
            return preset
        by, wanted = users, preset
    if any(is_glob(name) for name in by.names):
        field.report("approvers cannot come from a glob; name each in full, in `users` or `by`")
    elif len(by.named) < wanted.count and not _lists_are_incomplete(field):
        field.report(
            f"needs {wanted.count} to approve, and {len(by.named)} can; "
            "name more Matrix users in `users` or `by`"
        )
    return replace(wanted, by=by.named)


def _lists_are_incomplete(field: Field) -> bool:
    """Whether an error that is already reported could explain why approvers are missing."""
    lists = ("groups.", f"{field.key}.by", field.key.removesuffix("approval") + "users")
    return any(key.startswith(lists) for key in field.context.invalid_keys)


class GrantKeys(Keys):
    """Who may use a tool, and who must approve."""

    users = Key(people.later)
    """Who may use it. The default is everyone who may talk to the agent."""
    approval = Key(approval)
    """Who must approve each use."""


def read_grant(field: Field, everyone: People) -> Grant:
    """Read a tool's `users` and `approval`. `everyone` is who may talk to the agent."""
    users = people(field["users"]) if field["users"] else None
    return Grant(users, read_approval(field["approval"], everyone if users is None else users))
