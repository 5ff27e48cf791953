import dataclasses
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.core.values.messages import Conversation
from mxfleet.matrix.crypto.megolm import Readable
from mxfleet.matrix.incoming.history import Arrival
from mxfleet.matrix.incoming.triggers import Ignored, RoomContext, interpret
from mxfleet.matrix.rooms import Member, Room

OPS, BO = "@ops:x.org", "@bo:x.org"
ROOM = Room("!opaque", {OPS: Member("Ops Bot", True), BO: Member("Bo", True)})
URL, BO_URL = (f"https://matrix.to/#/{user}" for user in (OPS, BO))
REPLY = {"m.in_reply_to": {"event_id": "$parent"}}


def read(body, html=None, declared=None, relation=None, **more):
    content = {"msgtype": "m.text", "body": body, "formatted_body": html}
    content |= {"m.mentions": {"user_ids": declared}, "m.relates_to": relation} | more
    event = {"type": "m.room.message", "event_id": "$1", "sender": "@a:x.org", "content": content}
    return interpret(Arrival(ROOM.id, event, 0), Readable(event), RoomContext(ROOM, OPS))


def link(label, url=URL):
    return f'<a href="{url}">{label}</a>'


@pytest.mark.parametrize(
    ("body", "html", "declared"),
    [
        ("Ops Bot: !ping a", f"{link('Ops Bot')}: !ping a", [OPS]),
        ("Ops Bot !ping a", f"<p>{link('Ops Bot')} !ping a</p>", None),
        ("Ops Bot, !ping a", None, [OPS]),
        ("ops bot:\u00a0!ping a", None, [OPS]),
        ("@[Ops Bot] !ping a", None, [OPS]),
        ("@[Robbie] !ping a", None, [OPS]),
        ("@ops !ping a", None, [OPS]),
        ("Robbie: !ping a", None, [OPS]),
        ("Robbie R !ping a", f"{link(OPS)} !ping a", [OPS]),
        ("R&D: !ping a", f"{link('R&amp;D')}: !ping a", None),
        ("Ops: !ping a", f"{link('Ops', 'https://matrix.to/#/%40ops%3Ax.org')}: !ping a", None),
        ("Ops: !ping a", f"{link('Ops', 'matrix:u/ops:x.org?action=chat')}: !ping a", None),
        (f"[Ops \\[1\\]]({URL}) !ping a", None, None),
        (f"{URL}: !ping a", None, None),
        (f"{OPS} !ping a", None, None),
        (f"  {OPS}:\n!ping a", None, None),
        (f"{OPS}:!ping a", None, None),
    ],
)
def test_an_opening_mention_in_every_form(body, html, declared):
    message = read(body, html, declared)
    assert (message.text, message.mentions, message.opens_with) == ("!ping a", (OPS,), (OPS,))


@pytest.mark.parametrize(
    "body",
    [
        f"see https://example.org/{OPS}",
        f"see https://example.org/?user={OPS}",
        f"{OPS}.evil.org hi",
        f"{OPS}anic hi",
        f"{OPS}:8448 hi",
        f"x{OPS}",
        "@room hi",
        "Ops Bot: hi",
    ],
)
def test_what_is_no_mention(body):
    assert OPS not in read(body).mentions


def test_several_mentions_and_one_in_the_middle():
    html = f"{link('Bo', BO_URL)}, {link('Ops Bot')}: hi"
    message = read("Bo, Ops Bot: hi", html)
    assert (message.text, message.opens_with) == ("hi", (BO, OPS))
    message = read(f"note: ask {OPS}.", None, [OPS])
    assert (message.text, message.mentions, message.opens_with) == (f"note: ask {OPS}.", (OPS,), ())


@pytest.mark.parametrize(
    ("body", "html", "left"),
    [
        (f"!uptime web {OPS}", None, "!uptime web"),
        ("!uptime web Ops Bot ", f"!uptime web {link('Ops Bot')}", "!uptime web"),
        (f"!uptime web [Ops]({URL})", None, "!uptime web"),
        (f"!whois {BO}", None, f"!whois {BO}"),
        ("Ops Bot: !restart ops", f"{link('Ops Bot')}: !restart ops", "!restart ops"),
        (f"thanks {OPS}", None, f"thanks {OPS}"),
    ],
)
def test_only_an_agents_mention_is_taken_off_the_end_of_a_command(body, html, left):
    assert read(body, html).text == left


@pytest.mark.parametrize(
    ("body", "html", "left"),
    [
        (f"{BO} cannot log in", None, f"{BO} cannot log in"),
        (f"{OPS}: {BO} cannot log in", None, f"{BO} cannot log in"),
        ("Ops Bot: Bo is out", f"{link('Ops Bot')}: {link('Bo', BO_URL)} is out", "Bo is out"),
        (f"{OPS} {BO}: !ping", None, "!ping"),
    ],
)
def test_whom_a_question_is_about_stays_in_it(body, html, left):
    message = read(body, html)
    assert (message.text, message.opens_with[-1]) == (left, BO)


def test_a_replys_fallback_goes_and_a_persons_quote_stays():
    html = f"<mx-reply>{link(OPS)} !old</mx-reply>mine"
    message = read(f"> <{OPS}> !old\n> more\n\n> mine\n\nwhy?", html, relation=REPLY)
    assert (message.text, message.reply_to, message.mentions) == ("> mine\n\nwhy?", "$parent", ())
    assert read("> mine\n\nwhy?", relation=REPLY).text == "> mine\n\nwhy?"
    assert read(f"> <{BO}> said\n\nwhy?").text == f"> <{BO}> said\n\nwhy?"
    assert read("ops is down", None, [OPS], REPLY).text == "ops is down"


def test_a_reply_that_is_a_command_keeps_its_last_word():
    assert read("!restart web ops", None, [OPS], REPLY).text == "!restart web ops"


@pytest.mark.parametrize(("falls_back", "parent"), [(True, ""), (False, "$parent")])
def test_a_threads_fallback_is_no_reply(falls_back, parent):
    thread = {"rel_type": "m.thread", "event_id": "$root", "is_falling_back": falls_back}
    message = read("hi", relation=REPLY | thread)
    assert (message.conversation, message.reply_to) == (Conversation(ROOM.id, "$root"), parent)


def test_an_edit_is_known_by_either_mark():
    assert read("!a", relation={"rel_type": "m.replace"}) == Ignored("it is an edit")
    assert read("!a", **{"m.new_content": {}}) == Ignored("it is an edit")


FRAGMENTS = [OPS, URL, "<a href=", '"', ">", "</a>", "[", "](", ")", ":", " ", "!", "\0", "\ud800"]
strings = st.lists(st.sampled_from([*FRAGMENTS, "%00", "&#0;", "m.thread"])).map("".join)
names = st.sampled_from(["user_ids", "rel_type", "event_id", "m.in_reply_to", "url", "key", "size"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | strings,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
)


@given(strings | values, strings | values, values, values, values, st.booleans())
def test_any_field_can_have_any_type(body, html, declared, relation, file, is_file):
    more = {"msgtype": "m.file", "file": file, "info": file, "filename": file} if is_file else {}
    result = json.dumps(dataclasses.asdict(read(body, html, declared, relation, **more)))
    assert "\\u0000" not in result and "\\ud800" not in result
