import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mxfleet.core.text.mask import Mask
from mxfleet.core.webhooks import slack
from mxfleet.matrix.outgoing.render import to_html

URL = "https://ci.example/1"


def html(data):
    text = slack.to_markdown(data, Mask(["top&secret"]))
    return to_html(text).removeprefix("<p>").removesuffix("</p>")


def link(label):
    return f'<a href="{URL}">{label}</a> (ci.example)'


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"Failed!<{URL}|a *b*>", f"Failed!{link('a *b*')}"),
        (f"<{URL}?a=1&amp;b=2>", f"{URL}?a=1&amp;b=2"),
        (f"<{URL}|https://bank.example>", f"https://bank.example ({URL})"),
        ("<https://bank.example@ci.example|x>", "x (https://bank.example@ci.example)"),
        ("<javascript:alert(1)|x>", "x (javascript:alert(1))"),
        ("<!here> <@U1> <#C1|ops> <!date^1^{date}|May 1>", "@here @U1 #ops May 1"),
        ("&lt;b&gt; <i> &amp;lt; top&amp;secret", "&lt;b&gt; &lt;i&gt; &amp;lt; •••"),
    ],
)
def test_text(text, shown):
    assert html({"text": text}) == shown


def test_blocks_and_attachments():
    def text(words):
        return {"type": "mrkdwn", "text": words}

    rich = [{"type": "text", "text": "see "}, {"type": "link", "url": URL, "text": "log"}]
    button = {"type": "button", "text": text("Open"), "url": URL}
    blocks = [
        {"type": "header", "text": text("Build")},
        {"type": "section", "text": text("red"), "fields": [text("main")], "accessory": button},
        {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": rich}]},
    ]
    fields = [{"title": "Failed", "value": 0}]
    attachments = [
        {"title": "Tests", "title_link": URL, "fields": fields, "fallback": "unused"},
        {"fallback": "all there is"},
    ]
    assert html({"text": "Build", "blocks": blocks, "attachments": attachments}).split("<br>") == [
        *("Build", "red", "main", link("Open"), f"see {link('log')}"),
        *(link("Tests"), "Failed: 0", "all there is"),
    ]


def test_another_senders_attachments_are_not_taken_for_slacks():
    assert html({"ticket": 7, "attachments": [{"title": "log.txt"}]}) == ""


pieces = st.sampled_from([*"<>|[]()!`*\\\n\r-=1. &\t", "    ", f"<{URL}", "<x:y", ":-:", "&lt;"])
texts = st.lists(pieces, max_size=14).map("".join)


@example(":-:", "", "|")
@given(texts, texts, texts)
def test_nothing_but_http_links_is_markup(text, title, url):
    shown = html({"text": text, "attachments": [{"title": title, "title_link": url, "text": text}]})
    assert set(re.findall(r"</?(\w+)", shown)) <= {"p", "br", "a"}
    assert all(each.startswith(URL) for each in re.findall('href="(.*?)"', shown))
