"""Changes as the diff that someone approves, and a stamp that ties the approval to them."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from difflib import unified_diff

from mxfleet.core.text import command_parser
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.tool_calls import Proposal, Status
from mxfleet.core.wording import workspace as say
from mxfleet.workspace.changes import Change
from mxfleet.workspace.paths import Obstacle, name_of
from mxfleet.workspace.repo import Repo

LONGEST_KB = 64  # A diff is shown whole or not at all.
_CONTEXT = 3
_MOST_COMPARED = 3000  # Lines. Comparing takes the square of that.


def proposal(repo: Repo, changes: Sequence[Change], mask: Mask) -> Proposal:
    lines = [line for change in changes for line in _diff(repo, change)]
    changed = "\n".join(line for line in lines if not line.startswith(" "))
    if len("\n".join(lines).encode(errors="replace")) > LONGEST_KB * 1000:
        raise Obstacle(Status.REFUSED, say.DIFF_TOO_LONG, limit=LONGEST_KB)
    if mask(changed) != changed:
        raise Obstacle(Status.REFUSED, say.SECRET_IN_DIFF)
    return Proposal(repo.name, command_parser.visible_lines(mask("\n".join(lines))), stamp(changes))


def stamp(changes: Sequence[Change]) -> str:
    digest = hashlib.sha256()
    for change in changes:
        paths = (os.fsencode(each or "") for each in (change.path, change.source))
        for part in (*paths, change.before, change.after):
            digest.update(b"-" if part is None else hashlib.sha256(part).digest())
    return digest.hexdigest()


def _diff(repo: Repo, change: Change) -> Iterator[str]:
    name, before = name_of(repo, change.path), change.before
    if change.source:
        verb = "rename" if change.moves else "copy"
        yield from (f"{verb} from {name_of(repo, change.source)}", f"{verb} to {name}")
        if before in (None, change.after):
            return
    yield from ("--- /dev/null" if before is None else f"--- a/{name}", f"+++ b/{name}")
    if change.source and b"\0" in (before or b"") + change.after:
        yield f"Binary files differ: {len(before or b'')} bytes become {len(change.after)}"
        return
    crlf = all(data.count(b"\r\n") == data.count(b"\n") for data in (before or b"", change.after))
    for line in _hunks(_lines(before or b""), _lines(change.after)):
        yield line.removesuffix("\r\n" if crlf else "").removesuffix("\n")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"


def _hunks(old: list[str], new: list[str]) -> list[str]:
    start, end = _shared(old, new), _shared(old[::-1], new[::-1])
    end = min(end, len(old) - start, len(new) - start)
    if max(len(old), len(new)) <= _MOST_COMPARED:
        return list(unified_diff(old, new, n=_CONTEXT))[2:]
    # In a long file, all between the first and the last difference counts as changed.
    removed, added = old[start : len(old) - end], new[start : len(new) - end]
    above, below = old[max(0, start - _CONTEXT) : start], old[len(old) - end :][:_CONTEXT]
    first, same = start - len(above) + 1, len(above) + len(below)
    marked = zip(" -+ ", (above, removed, added, below), strict=True)
    heading = f"@@ -{first},{same + len(removed)} +{first},{same + len(added)} @@\n"
    return [heading, *(mark + line for mark, lines in marked for line in lines)]


def _shared(old: list[str], new: list[str]) -> int:
    differing = (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(old), len(new)))


def _lines(data: bytes) -> list[str]:
    *whole, rest = data.decode(errors="surrogateescape").split("\n")
    return [*(f"{line}\n" for line in whole), *filter(None, [rest])]
