"""Reads a body that was written for Slack's incoming webhooks: text, blocks and attachments.

Only links are markup in the result. Everything else stays text, and mentions nobody.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mxfleet.core.text import command_parser, links, markdown

MAX_VALUE_LENGTH = 2000
MAX_MESSAGE_LENGTH = 12_000

# The top-level fields that Slack, Mattermost and Rocket.Chat accept.
_ENVELOPE = {
    *("text", "blocks", "attachments", "channel", "username", "icon_url", "icon_emoji", "mrkdwn"),
    *("link_names", "parse", "unfurl_links", "unfurl_media", "thread_ts", "response_type"),
    *("replace_original", "delete_original", "as_user", "metadata", "props", "priority"),
    *("alias", "avatar", "emoji"),
}
_CONTROL = re.compile(r"<([a-zA-Z][\w+.-]*:[^<>|\n]+|[@#!][\w^][^<>|\n]*)(?:\|([^<>\n]*))?>")
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}


@dataclass(frozen=True)
class _Link:
    url: str
    label: str = ""


_Line = list[str | _Link]


def to_markdown(data: object, mask: Callable[[str], str]) -> str:
    """Convert a Slack payload to Markdown, or return "" if it is not one.

    `data` is already masked.
    """
    if not isinstance(data, dict) or not (_has_text(data) or data.keys() <= _ENVELOPE):
        return ""
    body = [line for block in _objects(data, "blocks") for line in _block(block)]
    body += [line for each in _objects(data, "attachments") for line in _attachment(each)]
    opening = _mrkdwn(_string(data, "text"))
    shown, left = [], MAX_MESSAGE_LENGTH
    # When there are blocks, `text` is often a copy of one of them.
    for line in body if opening in body else [opening, *body]:
        if left <= 0:
            shown.append("…")
            break
        if text := _render(line, mask):
            shown.append(text)
            left -= len(text)
    return "\n".join(shown)


def _has_text(data: dict[str, Any]) -> bool:
    return isinstance(text := data.get("text"), str) and bool(text.strip())


def _attachment(data: dict[str, Any]) -> list[_Line]:
    lines = [
        _mrkdwn(_string(data, "pretext")),
        _titled(_string(data, "author_name"), _string(data, "author_link")),
        _titled(_string(data, "title"), _string(data, "title_link")),
        _mrkdwn(_string(data, "text")),
        *(
            _mrkdwn(": ".join(filter(None, [_string(field, "title"), _string(field, "value")])))
            for field in _objects(data, "fields")
        ),
        *(line for block in _objects(data, "blocks") for line in _block(block)),
    ]
    return [
        *(lines if any(lines) else [_mrkdwn(_string(data, "fallback"))]),
        *(line for action in _objects(data, "actions") for line in _block(action)),
        _titled("", _string(data, "image_url")),
        _mrkdwn(_string(data, "footer")),
    ]


def _block(data: dict[str, Any]) -> Iterator[_Line]:
    """The lines of a block, or of any element in one."""
    kind, text = _string(data, "type"), data.get("text")
    label = _string(text, "text") if isinstance(text, dict) else _string(data, "text")
    if url := _string(data, "url") or _string(data, "image_url"):
        yield _titled(label or _string(data, "alt_text"), url)
    elif kind in ("rich_text_section", "rich_text_quote", "rich_text_preformatted"):
        yield [_inline(each) for each in _objects(data, "elements")]
    elif kind != "button":  # A button without a URL only works in Slack.
        yield _mrkdwn(label)
        for name in ("fields", "elements", "accessory"):
            for inner in _objects(data, name):
                yield from _block(inner)


def _inline(data: dict[str, Any]) -> str | _Link:
    if url := _string(data, "url"):
        return _Link(url, _string(data, "text"))
    if emoji := _string(data, "name"):
        return f":{emoji}:"
    who = "".join(_string(data, key) for key in ("user_id", "usergroup_id", "channel_id", "range"))
    return f"@{who}" if who else _string(data, "text") or _string(data, "fallback")


def _titled(title: str, url: str) -> _Line:
    return [_Link(url, _unescape(title))] if url else _mrkdwn(title)


def _mrkdwn(text: str) -> _Line:
    line: _Line = []
    end = 0
    for found in _CONTROL.finditer(text):
        target, label = _unescape(found[1]), _unescape(found[2] or "")
        line.append(_unescape(text[end : found.start()]))
        if target[0] == "!":  # A broadcast, a group, or a date with its fallback text.
            line.append(label or f"@{target[1:]}")
        elif target[0] in "@#":
            line.append(target[0] + (label.lstrip("@#") or target[1:]))
        else:
            line.append(_Link(target, label))
        end = found.end()
    return [part for part in (*line, _unescape(text[end:])) if part]


def _render(line: _Line, mask: Callable[[str], str]) -> str:
    def clean(text: str) -> str:  # Masked again, since an entity may have hidden a secret.
        return command_parser.visible_lines(mask(re.sub(r"\r\n?", "\n", text)))

    def escaped(text: str) -> str:
        # Indented text would become a code block, where escapes are visible.
        text = re.sub(r"(?<=\n)[ \t]+", "", links.shorten(clean(text), MAX_VALUE_LENGTH))
        return markdown.escape(text)

    done, text = "", ""
    for part in line:
        if len(done) > MAX_MESSAGE_LENGTH:
            return f"{done}…"
        if isinstance(part, str):
            text += part
            continue
        # A `!` before a link would turn it into an image.
        done += re.sub(r"!\Z", r"\\!", escaped(text if done else text.lstrip()))
        label = links.shorten(" ".join(clean(part.label).split()), 300)
        url = clean(part.url).strip()[: links.MAX_URL_LENGTH + 1]
        done, text = done + links.link(re.sub(r"\s", "%20", url), label), ""
    return (done + escaped(text if done else text.lstrip())).rstrip()


def _unescape(text: str) -> str:
    return re.sub("&(?:amp|lt|gt);", lambda found: _ENTITIES[found[0]], text)


def _string(data: dict[str, Any], name: str) -> str:
    value = data.get(name)
    return str(value) if isinstance(value, str | int | float) else ""


def _objects(data: dict[str, Any], name: str) -> list[dict[str, Any]]:
    value = data.get(name)
    listed = value if isinstance(value, list) else [value]
    return [each for each in listed if isinstance(each, dict)]
