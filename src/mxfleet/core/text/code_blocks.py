"""Finds the code blocks of an answer that name a file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from mxfleet.core.text.excerpts import Claim

_FENCE = re.compile(
    r"(?P<indent>[ \t]*(?P<bullet>(?:[-+*]|\d+[.)]) +)?)(?P<marks>`{3,}+|~{3,}+)(?P<info>[^`]*)"
)
_IN_FENCE = re.compile(r"[\w+#.-]*(?:(:)(?=\S)|:?\s+(?:(?:title|file|filename)=)?)(.+)")
_LABELLED = re.compile(r"(?i)(?:file|archivo) ?: *(\S.*)")
_MARKED = r"(?:\*\*`?([^\s*`][^*`]*?)`?:?\*\*:?|`([^\s`][^`]*)`(?: \([^()]*\))?:)"
_REMARK = r"(?: \([^()]*\)| [-–—] [^/]*)?"  # As in `a.py (new)`.
# `a.py:10-20` is an excerpt, and `python:3.11` a version.
_ANNOUNCED = re.compile(rf"""["']?(?![\d.]+$)([^:]+?\.\w+|[^\s:]+?)["']?{_REMARK}[.:]?""")
_OPENING = re.compile(r"^(?:#+|[-+*]|\d+[.)]) +|(?<=^\*\*)\d+[.)] +")
_FILE = re.compile(
    r"(?!(?:Node|Next|Nuxt|Vue|React|Express)\.js$)(?:[^\s:*?<>|{}$]*/)?"
    r"(?:[^\s:*?<>|(){}/]*\.[A-Za-z0-9_-]*[A-Za-z][A-Za-z0-9]*"
    r"|(?:[A-Z][a-z]+|make|just)file|README|LICENSE|CODEOWNERS)"
    r"|[\w.-]*(?:/[\w.-]+)*/[a-z][\w-]*"
)
# A note's name may contain spaces, but must not be a heading such as "Update README.md".
_NOTE = re.compile(r"(?i)(?!(?:add|cat|create|edit|update)d? )[^:*?<>|]+\.(?:md|rst|txt|csv)")
# In a sentence, `os.path.join` looks like a file name, so only known extensions count there.
_KNOWN_ENDING = re.compile(
    r"(?:/[\w.-]+|file|\.(?:py|[cm]?[jt]sx?|go|rs|rb|php|java|kt|swift|cs|[ch](?:pp)?|sh|sql|lua"
    r"|html|s?css|vue|md|rst|txt|csv|json|ya?ml|toml|ini|cfg|conf|xml|tf|service|\w+ignore))$"
)
# Labels that say whether the block is a part of the file, an addition, or the whole file.
_PART = re.compile(
    r"(?i)\((?:excerpt|snippet|partial|extracto|fragmento|(?:lines?|líneas?) \d)"
    r"|\b(?:excerpt|snippet|part|lines?(?: [\d–-]+)?|extracto|fragmento|parte|líneas?(?: [\d–-]+)?)"
    r" (?:of|from|del?) [*`]"
)
_ADDITION = re.compile(
    r"(?i)\b(?:(?:add|append|insert) (?:this|these|the following)|(?:añade|agrega) est[oa]s?)\b"
)
_WHOLE = re.compile(
    r"(?i)\b(?:(?:whole|entire|full|complete|rewritten) (?:new |updated |corrected |fixed )?"
    r"(?:file|version|contents?|[*`])|(?:archivo|versión|contenido) complet[oa]"
    r"|save (?:this|it) as|guárdalo como)"
)
_LONGEST_LABEL = 300


@dataclass(frozen=True)
class NamedBlock:
    """A code block, the file that it names, and how the answer introduced it."""

    path: str
    content: str
    claim: Claim = field(default="named", compare=False)


def named_blocks(answer: str) -> list[NamedBlock]:
    """Return the answer's blocks that name a file, except diffs and labelled excerpts."""
    found = []
    for above, info, body in _blocks(answer):
        name = _name_in_fence(info) or _name_above(above)
        # A diff of a file, saved under that file's name, would destroy it.
        is_diff = re.match(r"(?:diff|patch)\b", info) and not name.endswith((".diff", ".patch"))
        label = f"{above[-_LONGEST_LABEL:]} {info[:_LONGEST_LABEL]}".replace(name, "")
        if name and not is_diff and not _PART.search(label):
            found.append(NamedBlock(name, body, _claim(label, above, info)))
    return found


def _claim(label: str, above: str, info: str) -> Claim:
    if _WHOLE.search(label):
        return "whole"
    if _ADDITION.search(label):
        return "addition"
    line = _OPENING.sub("", above[-_LONGEST_LABEL:])
    return "named" if _name_in_fence(info) or _name_alone(line) else "mentioned"


def _blocks(answer: str) -> Iterator[tuple[str, str, str]]:
    """Yield each closed block: the last text line above it, its info string and its content."""
    above, lines = "", iter(re.split(r"\r?\n", answer))
    for line in lines:
        if not (opening := _FENCE.fullmatch(line)):
            above = line.strip() or above
            continue
        body, depth, marks = list[str](), 1, opening["marks"]
        blank = "\t" if "\t" in opening["indent"] else " "
        for inner in lines:
            fence = _FENCE.fullmatch(inner)
            if fence and fence["marks"].startswith(marks) and not _deeper(fence, opening):
                # Models often nest a README's examples in fences of the same length.
                depth += 1 if fence["info"].strip() else -1
            if not depth:
                yield above, opening["info"].strip(), "".join(body)
                break
            body.append(re.sub(f"^{blank}{{0,{len(opening['indent'])}}}", "", inner) + "\n")
        above = ""


def _deeper(fence: re.Match[str], opening: re.Match[str]) -> bool:
    indent, outer = (len(each["indent"].expandtabs(4)) for each in (fence, opening))
    return bool(fence["bullet"]) or indent >= outer + 4


def _name_in_fence(info: str) -> str:
    found = _IN_FENCE.fullmatch(info) if len(info) <= _LONGEST_LABEL else None
    return _name(found[2], announced=bool(found[1]) or found[2][0] == '"') if found else ""


def _name_alone(line: str) -> str:
    if found := _LABELLED.fullmatch(re.sub("[*`]", "", line).strip()):
        return _name(found[1], announced=True)
    if found := re.fullmatch(f"{_MARKED}{_REMARK}:?", line):
        return _name(found[1] or found[2])
    return ""


def _name_above(line: str) -> str:
    line = _OPENING.sub("", line[-_LONGEST_LABEL:])
    if name := _name_alone(line):
        return name
    found = re.search(f"{_MARKED}$", line)
    name = _name(found[1] or found[2]) if found else ""
    return name if _KNOWN_ENDING.search(name) else ""


def _name(text: str, *, announced: bool = False) -> str:
    """Extract a file name.

    An `announced` one, as after `File:`, may have spaces or no extension.
    """
    name = text.replace("\\_", "_")
    if announced:
        return found[1] if (found := _ANNOUNCED.fullmatch(name)) else ""
    return name if _FILE.fullmatch(name) or _NOTE.fullmatch(name) else ""
