"""List, read and search. They block; `search` runs a stranger's regex, so give it a process."""

import re
from contextlib import suppress
from fnmatch import fnmatch

from mxfleet.core.text import command_parser, markdown
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.tool_calls import Status
from mxfleet.core.wording import Language
from mxfleet.core.wording import workspace as say
from mxfleet.workspace.listing import named_files
from mxfleet.workspace.paths import Obstacle, as_text, as_typed, content, name_of, names_in
from mxfleet.workspace.repo import Repo, read_text

MOST_NAMES = 500
MOST_MATCHES = 100
LONGEST_MATCH = 200
PAGE = 20_000  # Characters that one read gives.
SEARCHED = 1_000_000  # Bytes of each file.


def listing(repo: Repo, asked: str, language: Language) -> str:
    path = as_typed(repo, asked)
    if not path.is_dir():
        return name_of(repo, path)
    names = names_in(repo, path, MOST_NAMES + 1)
    if len(names) > MOST_NAMES:
        names[-1] = say.MORE(language)
    return "\n".join(names) or say.EMPTY(language)


def page(repo: Repo, asked: str, first: int, mask: Mask, language: Language) -> str:
    path = as_typed(repo, asked)
    if path.is_dir():
        return listing(repo, asked, language)
    # Masked before it is cut, since half a secret is no longer recognised.
    lines = _lines(mask(as_text(content(repo, path) or b"", asked)))
    if first > len(lines):
        raise Obstacle(Status.FAILED, say.PAST_THE_END, path=asked, total=len(lines))
    shown, room = list[str](), PAGE
    for number, line in enumerate(lines[first - 1 :], first):
        if shown and len(line) > room:
            shown.append(say.GOES_ON(language, line=number, total=len(lines)))
            break
        shown.append(line if len(line) <= room else f"{line[:room]}…")
        room -= len(line) + 1
    return command_parser.visible_lines("\n".join(shown)) or say.EMPTY(language)


def search(repo: Repo, under: str, pattern: str, mask: Mask, language: Language) -> str:
    """`under` is a path from the root that has been judged. Names match as well as lines."""
    literal = regex = re.compile(re.escape(pattern), re.IGNORECASE)
    with suppress(re.error, OverflowError, RecursionError):
        regex = re.compile(pattern, re.IGNORECASE)
    found: list[str] = []
    for name in named_files(repo):
        if under not in (".", name) and not name.startswith(f"{under}/"):
            continue
        if (text := read_text(repo, name, SEARCHED)) is None:
            continue
        # Masked first, or a pattern could spell a secret out letter by letter.
        lines = _lines(mask.unfinished(text) if len(text) > SEARCHED // 4 else mask(text))
        matches = [
            f"{name}:{number}: {line.strip()[:LONGEST_MATCH]}"
            for number, line in enumerate(lines, 1)
            if regex.search(line) or literal.search(line)
        ]
        found += matches or ([name] if regex.search(name) or fnmatch(name, pattern) else [])
        if len(found) > MOST_MATCHES:
            found[MOST_MATCHES:] = [say.MORE(language)]
            break
    return command_parser.visible_lines("\n".join(found)) or markdown.plain(say.NO_MATCH(language))


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")
