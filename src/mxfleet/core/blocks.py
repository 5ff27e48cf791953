"""Finds the code blocks of an answer that name a file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_FENCE = re.compile(r"(?P<indent> *)(?P<marks>`{3,}+|~{3,}+)(?P<info>[^`]*)")
_AFTER_COLON = re.compile(r"[\w+#.-]*: *(\S.*)")
_AFTER_SPACE = re.compile(r"""[\w+#.-]+ +(?:(?:title|file|filename)=)?(?:"(.+)"|([^\s="]+))""")
_LABELLED = re.compile(r"(?i)(?:file|archivo) ?: *(\S.*?):?")
_MARKED = re.compile(r"(?:\*\*`?([^\s*`]+?)`?:?\*\*:?|`([^\s`]+)`:)$")
_OPENING = re.compile(r"^(?:#+|[-+*]|\d+[.)]) +")
_FILE = re.compile(
    r"(?:[^\s:*?<>|(){}$]*/)?"
    r"(?:[^\s:*?<>|(){}$/]*\.[A-Za-z0-9_-]*[A-Za-z][A-Za-z0-9]*"
    r"|[A-Z][a-z]+file|README|LICENSE|CODEOWNERS)"
    r"|[\w.-]*(?:/[\w.-]+)+"
)
# Inside a sentence, `os.path.join` would pass for a file, so there the ending must be a known one.
_KNOWN_ENDING = re.compile(
    r"(?:/[\w.-]+|file|\.(?:py|[cm]?[jt]sx?|go|rs|rb|php|java|kt|swift|cs|[ch](?:pp)?|sh|sql|lua"
    r"|html|s?css|vue|md|rst|txt|csv|json|ya?ml|toml|ini|cfg|conf|xml|tf|service))$"
)
_LONGEST_LABEL = 300


@dataclass(frozen=True)
class NamedBlock:
    path: str
    content: str


def named_blocks(answer: str) -> list[NamedBlock]:
    found = (
        (_name_in_fence(info) or _name_above(above), body) for above, info, body in _blocks(answer)
    )
    return [NamedBlock(name, body) for name, body in found if name]


def _blocks(answer: str) -> Iterator[tuple[str, str, str]]:
    """Each closed block: the last line of text above it, its fence's words, and its content."""
    above, lines = "", iter(re.split(r"\r?\n", answer))
    for line in lines:
        if not (opening := _FENCE.fullmatch(line)):
            above = line.strip() or above
            continue
        body, depth, marks = list[str](), 1, opening["marks"]
        for inner in lines:
            fence = _FENCE.fullmatch(inner)
            if fence and fence["marks"].startswith(marks) and not _deeper(fence, opening):
                # Models put a README's examples inside a fence no longer than theirs.
                depth += 1 if fence["info"].strip() else -1
            if not depth:
                yield above, opening["info"].strip(), "".join(body)
                break
            body.append(re.sub(f"^ {{0,{len(opening['indent'])}}}", "", inner) + "\n")
        above = ""


def _deeper(fence: re.Match[str], opening: re.Match[str]) -> bool:
    return len(fence["indent"]) >= len(opening["indent"]) + 4


def _name_in_fence(info: str) -> str:
    if len(info) > _LONGEST_LABEL:
        return ""
    if found := _AFTER_COLON.fullmatch(info):
        return found[1].strip("\"'")
    found = _AFTER_SPACE.fullmatch(info)
    return (found[1] or (found[2] if _FILE.fullmatch(found[2]) else "")) if found else ""


def _name_above(line: str) -> str:
    line = _OPENING.sub("", line[-_LONGEST_LABEL:])
    if found := _LABELLED.fullmatch(re.sub("[*`]", "", line).strip()):
        return found[1].replace("\\_", "_")
    if not (found := _MARKED.search(line)):
        return ""
    name = (found[1] or found[2]).replace("\\_", "_")
    alone = found.start() == 0
    return name if _FILE.fullmatch(name) and (alone or _KNOWN_ENDING.search(name)) else ""
