"""Lists of people, and who must approve."""

import re
from dataclasses import replace

from mxfleet.config.fields import Field
from mxfleet.config.formats import NAME, SERVER
from mxfleet.config.problems import suggest
from mxfleet.core.values.people import SCHEDULE, TERMINAL, WEBHOOK, People, is_glob
from mxfleet.core.values.tool_calls import Approval, Grant

USER_ID = re.compile(rf"@[^\s:*?,]+:{SERVER}")
_GLOB = re.compile(r"@[^\s:,]+:[\w.:*?\[\]-]+")
_PERSON = 'a user ID such as "@ana:example.org"'


def people(field: Field) -> People:
    """With groups expanded."""
    entries = {str(entry.node.value): entry for entry in field.each()}
    names = (name for entry in entries.values() for name in _names(entry))
    return People(tuple(dict.fromkeys(names)))


def _names(entry: Field) -> tuple[str, ...]:
    name, groups = entry.required(_PERSON).strip(), entry.reading.groups
    if name in groups and entry.key.startswith("groups."):
        entry.fault("a group cannot hold a group; list the people")
    elif name in groups:
        return people(Field(entry.reading, groups[name], f"groups.{name}")).names
    elif (
        name in (TERMINAL, SCHEDULE)
        or (name.startswith(WEBHOOK) and NAME.fullmatch(name.removeprefix(WEBHOOK)))
        or (_GLOB if is_glob(name) else USER_ID).fullmatch(name)
    ):
        return (name,)
    elif NAME.fullmatch(name) and name == entry.node.value:
        mend = suggest(name, groups, f"add it under groups there, or write {_PERSON}")
        entry.fault(f"fleet.yaml has no group {entry.written}; {mend}")
    else:
        entry.expected(f'{_PERSON}, a glob such as "@*:example.org", or a group')
    return ()


def somebody(field: Field, what: str) -> People:
    if not field.each():
        field.fault(f'names nobody; list {what}, such as ["@ana:example.org"]')
    return people(field)


def approval(field: Field, users: People) -> Approval | None:
    """`users` are the approvers unless the field names others."""
    if not field:
        return None
    if field.is_mapping:
        field.keys("count", "by", "expires")
        wanted = Approval(field["count"].whole(1), (), field["expires"].duration(Approval.expires))
    else:
        what = "none, confirm, second_person, or such as {count: 2, by: [leads]}"
        match field.matching("(?i)none|confirm|second_person", what).lower():
            case "confirm":
                return Approval()
            case "second_person":
                wanted = Approval(count=1)
            case _:
                return None
    by = people(field["by"]) if field["by"] else users
    if any(is_glob(name) for name in by.names):
        field.fault("approvers cannot come from a glob; name each in full, in `users` or `by`")
    elif len(by.named) < wanted.count and not _lists_are_incomplete(field):
        field.fault(
            f"needs {wanted.count} to approve, and {len(by.named)} can; "
            "name more Matrix users in `users` or `by`"
        )
    return replace(wanted, by=by.named)


def _lists_are_incomplete(field: Field) -> bool:
    """Whether too few approvers may just follow from a mistake that has been told."""
    lists = ("groups.", f"{field.key}.by", field.key.removesuffix("approval") + "users")
    return any(key.startswith(lists) for key in field.reading.faulty)


def grant(field: Field, everyone: People) -> Grant:
    """A tool's `users` and `approval`. `everyone` is who may talk to the agent."""
    users = people(field["users"]) if field["users"] else None
    return Grant(users, approval(field["approval"], everyone if users is None else users))
