"""Finds the users that a message mentions, and the text that remains for the agent."""

import html
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from mxfleet.core.text import inline_code
from mxfleet.matrix.fields import Json, clean, text, texts

MAX_MENTIONS = 50

_SERVER = r"(?:\[[0-9A-Fa-f:.]{2,45}\]|[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)*+)(?::\d{1,5}+(?!\w))?+"
_USER = re.compile(rf"@[\w.=/+-]{{1,255}}+:{_SERVER}")
_TYPED = re.compile(rf"(?<![\w@/=.+-]){_USER.pattern}(?![\w@])")
_LINK = r"(?:https?://matrix\.to/#/|matrix:u/)[^\s<>()\"']{1,800}+"
_URL = re.compile(r"\b(?:[A-Za-z][\w+.-]{0,20}://|matrix:)[^\s<>()\"']++")
_MARKDOWN_LINK = re.compile(rf"\[(?:[^\]\n\\]|\\.){{0,300}}+\]\(<?({_LINK})>?\)")
_ANCHOR = re.compile(
    r"<a\s[^<>]{0,300}?href=[\"']?([^\s\"'<>]{1,900}+)[^<>]{0,300}+>"
    r"((?:(?!<a\s).){0,600}?)</a>",
    re.IGNORECASE | re.DOTALL,
)
_TAG = re.compile(r"<[^<>]*+>")
_CODE = re.compile(r"<(code|pre)\b[^<>]*+>((?:(?!</?\1\b).)*+)</\1>", re.IGNORECASE | re.DOTALL)
_GAP = re.compile(r"\s*+[:,]?\s*+")
_NICKNAME = re.compile(r"@\[[^\]\n]{1,100}\]|@[^\s:,]{1,100}+(?!:\S)")
_NICKNAME_AND_COLON = re.compile(r"[^\s:!][^\n:!]{0,60}(?=:\s)")
_QUOTED_FALLBACK = re.compile(r"> (?:\* )?<@[^\n]*+(?:\n>[^\n]*+)*+\n*+")


@dataclass(frozen=True)
class Addressed:
    """A message's remaining text, everyone it mentions, and those it mentions at its start."""

    text: str
    mentions: tuple[str, ...]
    opens_with: tuple[str, ...]


def without_fallback(content: Json) -> str:
    """Return the body without the quote that clients add to a reply. A typed quote is kept."""
    body = text(content, "body")
    is_reply = text(content, "m.relates_to", "m.in_reply_to", "event_id")
    quoted = _QUOTED_FALLBACK.match(body) if is_reply else None
    return body[quoted.end() :] if quoted else body


def linked_user(url: str) -> str:
    """Return the user ID that a matrix.to or matrix: link points to, or an empty string."""
    if not (link := re.match(r"(?:https?://matrix\.to/#/|(matrix:u/))([^?]*)", url)):
        return ""
    user = ("@" if link[1] else "") + clean(unquote(link[2]))
    return user if _USER.fullmatch(user) else ""


def read_mentions(content: Json, name_of: Callable[[str], str], bots: Collection[str]) -> Addressed:
    """Find a message's mentions, and remove those that only address it.

    In general only mentions of `bots` are removed. Any other user may be the subject of a question,
    or a command's argument.
    """
    body = without_fallback(content).strip()
    markup = text(content, "formatted_body").rpartition("</mx-reply>")[2]
    anchors = [(linked_user(html.unescape(a[1])), a) for a in _ANCHOR.finditer(markup)]
    pills = [(user, anchor) for user, anchor in anchors if user][:MAX_MENTIONS]
    declared = [user for user in texts(content, "m.mentions", "user_ids") if user.startswith("@")]
    found = [
        *(user for user, _ in pills),
        *(linked_user(url.rstrip(".,:;!")) for url in _URL.findall(body)),
        *_TYPED.findall(_URL.sub(" ", body)),
        *declared,
    ]
    mentions = tuple(dict.fromkeys(filter(None, found)))

    labels = [(_shown(anchor[2]), user) for user, anchor in pills]
    for user in mentions[:MAX_MENTIONS]:
        labels += [(name_of(user), user), (user[1:].partition(":")[0], user)]
    forms = _forms(labels)
    # A reply mentions the original author without naming them. So a word that equals their name
    # counts as a mention only if punctuation or a command follows it.
    pilled = {user for user, _ in pills}
    opens_with: list[str] = []
    rest, opening = body, _opening(body, forms, pilled)
    opening = opening or _nickname(body, markup, pills, declared, content)
    while opening and len(opens_with) < MAX_MENTIONS:
        opens_with.append(opening[0])
        rest = _after(rest, opening[1])
        if opening[0] in bots or rest.startswith("!"):
            body = rest
        opening = _opening(rest, forms, pilled)
    if body.startswith("!"):
        # A bare name may be an argument, so remove it only if it is the final pill in the HTML.
        endings = [pair for pair in forms if pair[0].startswith("@")]
        if pills and _shown(markup[pills[-1][1].end() :]) in ("", ":"):
            endings += _forms([labels[len(pills) - 1]])
        body = _without_ending(body, endings, [user for user in mentions if user in bots])
        body = _without_code_marks(body, markup)
    return Addressed(body, mentions, tuple(dict.fromkeys(opens_with)))


def _without_code_marks(command: str, markup: str) -> str:
    """Remove the backticks that readers do not see, because clients display them as code."""
    if "`" not in command or len(command) > inline_code.LONGEST:
        return command
    codes = [_shown(each[2]).split() for each in _CODE.finditer(markup)]
    is_line = command.split()[0].lower() == "!ssh"

    def seen(span: re.Match[str]) -> str:
        code, before = inline_code.content(span), command[: span.start()]
        if code.split() not in codes:
            return span[0]
        codes.remove(code.split())
        # An argument with spaces keeps its backticks, which tell the planner that it is one value.
        alone = before[-1].isspace() and not command[span.end() :][:1].strip()
        quoted = "'" in before or '"' in before
        return span[0] if " " in code and alone and not (is_line or quoted) else code

    return inline_code.SPAN.sub(seen, command)


def _shown(markup: str) -> str:
    return html.unescape(_TAG.sub("", markup)).strip()


def _forms(labels: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return each way in which a label can be written in a body, longest first."""
    forms = [
        (form, user)
        for label, user in labels
        if label and not label.startswith("!")
        for form in (label, f"@{label}", f"@[{label}]")
    ]
    return sorted(forms, key=lambda pair: -len(pair[0]))


def _after(body: str, end: int) -> str:
    gap = _GAP.match(body, end)
    assert gap
    return body[gap.end() :]


def _opening(body: str, forms: list[tuple[str, str]], pilled: set[str]) -> tuple[str, int] | None:
    """Return the user mentioned at the start of the body, and where that mention ends."""
    if (link := _MARKDOWN_LINK.match(body)) and (user := linked_user(link[1])):
        return user, link.end()
    if (url := _URL.match(body)) and (user := linked_user(bare := url[0].rstrip(":,"))):
        return user, len(bare)
    if typed := _TYPED.match(body):
        return typed[0], typed.end()
    for form, user in forms:
        if body[: len(form)].lower() != form.lower():
            continue
        rest = body[len(form) :]
        set_off = rest[:1] in ("", ":", ",") or rest.lstrip().startswith("!")
        if set_off or (rest[0].isspace() and (user in pilled or form.startswith("@"))):
            return user, len(form)
    return None


def _nickname(
    body: str,
    markup: str,
    pills: list[tuple[str, re.Match[str]]],
    declared: list[str],
    content: Json,
) -> tuple[str, int] | None:
    """Find a leading mention that uses a name known only to the sender's client."""
    if pills:
        user, anchor = pills[0]
        if _shown(markup[: anchor.start()]):
            return None
        rest = _after(_shown(markup[anchor.end() :]), 0)
        if rest and body.endswith(rest):
            return user, len(body) - len(rest)
    elif len(declared) == 1 and not text(content, "m.relates_to", "m.in_reply_to", "event_id"):
        user = declared[0]
    else:
        return None
    if (label := _NICKNAME.match(body)) and label[0] != "@room":
        return user, label.end()
    label = _NICKNAME_AND_COLON.match(body)
    # Without a pill, "note: ask Bo" looks the same, so accept it only before a command.
    if label and (pills or _after(body, label.end()).startswith("!")):
        return user, label.end()
    return None


def _without_ending(body: str, forms: list[tuple[str, str]], bots: list[str]) -> str:
    if not bots:
        return body
    start = max(0, len(body) - 1200)
    links = [*_MARKDOWN_LINK.finditer(body, start), *_URL.finditer(body, start)]
    endings = [link[0] for link in links if linked_user(link[link.lastindex or 0]) in bots]
    endings += [*bots, *(form for form, user in forms if user in bots)]
    trimmed = body.removesuffix(":")  # Element adds one after a pill.
    for ending in endings:
        rest = trimmed.removesuffix(ending)
        if rest != trimmed and rest[-1:].isspace():
            return rest.rstrip()
    return body
