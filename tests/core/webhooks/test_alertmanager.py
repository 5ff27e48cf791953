import hashlib
import json
import re
from dataclasses import replace
from html import unescape
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit.notifications import Receiver

from mxfleet.core.text import markdown
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.actions import Amend, Announce, Consult, Reply
from mxfleet.core.values.agent import Webhook
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.core.webhooks import alert_text, alertmanager, payloads
from mxfleet.core.webhooks.payloads import Delivery, Malformed
from mxfleet.matrix.outgoing.render import to_html
from mxfleet.store import codec

SECRET = 'a-"secret"-value'
DAY = 86400
ALERT = {
    "status": "firing",
    "labels": {"job": "node", "instance": "web1", "severity": "critical", "alertname": "DiskFull"},
    "annotations": {"runbook": "https://example.org/a_b", "summary": "93% used"},
    "startsAt": "2030-01-31T03:00:00.123456789Z",
    "endsAt": "0001-01-01T00:00:00Z",
}
ON, OFF = {}, {"status": "resolved", "endsAt": "2030-01-31T03:10:00Z"}
MOVED = OFF | {"startsAt": OFF["endsAt"]}  # As Grafana 12 resolves.
AGAIN = {"startsAt": "2030-01-31T05:00:00Z"}
LATER = OFF | {"startsAt": "2030-01-31T06:00:00Z", "endsAt": "2030-01-31T06:00:00Z"}


def delivery(now=0, language="en", **hook):
    webhook = replace(Webhook("hook", "alertmanager", ("token",), "#ops:example.org"), **hook)
    return Delivery(webhook, "!room", now, language, Mask([SECRET]))


def read(*changes):
    return alertmanager.read({"alerts": [ALERT | change for change in changes]})


def notify(*posts, **hook):
    """The turns and the last state, for notifications given as a time and alerts."""
    receiver, turns = Receiver(), []
    for now, *changes in posts:
        turns += receiver.receive(delivery(now, **hook), read(*changes))
    return turns, receiver.notes


def gist(turn):
    first = turn.plan[0]
    return "edit" if isinstance(first, Amend) else "resolved" if "✅" in first.text else "firing"


@pytest.mark.parametrize(
    ("posts", "expected"),
    [
        ([(0, ON, ON), (1, ON), (DAY, ON)], "firing"),
        ([(0, ON), (1, {"annotations": {"summary": "94% used"}})], "firing"),
        ([(0, ON), (1, {"startsAt": "2030-01-31T04:00:00.123456+01:00"})], "firing"),
        ([(0, ON), (1, {"startsAt": "2030-01-31T05:00:00Z"})], "firing firing"),
        ([(0, ON, {"labels": {"alertname": "DiskFull"}})], "firing firing"),
        ([(0, ON), (1, OFF), (500, OFF)], "firing edit"),
        ([(0, OFF, OFF), (1, ON), (500, OFF)], "resolved"),
        ([(0, ON), (500, OFF), (619, ON)], "firing edit"),
        ([(0, ON), (500, OFF), (621, ON), (622, ON), (623, OFF)], "firing edit firing edit"),
        ([(0, ON), (1, MOVED), (500, MOVED), (501, OFF)], "firing edit"),
        ([(0, ON), (1, OFF), (500, MOVED)], "firing edit"),
        ([(0, ON), (1, OFF | {"startsAt": "2030-01-31T02:00:00Z"})], "firing edit"),
        ([(0, ON), (1, MOVED), (2, AGAIN), (3, MOVED), (4, AGAIN)], "firing edit firing"),
        ([(0, ON), (1, MOVED), (2, AGAIN), (3, LATER)], "firing edit firing edit"),
        ([(0, ON), (1, OFF), (2, LATER), (3, LATER)], "firing edit resolved"),
        ([(day * DAY, ON) for day in range(0, 100, 20)], "firing"),
    ],
)
def test_what_is_posted(posts, expected):
    turns, _ = notify(*posts)
    assert " ".join(map(gist, turns)) == expected
    assert len({turn.trigger.id for turn in turns}) == len(turns)
    for earlier, turn in pairwise(turns):
        assert gist(turn) != "edit" or turn.plan[0].trigger == earlier.trigger.id


def test_old_alerts_are_forgotten():
    posts = [(0, ON, OFF | {"fingerprint": "other"})]
    assert [len(notify(*posts, (days * DAY,))[1]) for days in (0, 2, 31)] == [4, 2, 0]


def test_how_an_alert_reads():
    turns, _ = notify((0, ON), (1, OFF))
    details = ["job=node", "[Runbook](https://example.org/a_b) (example.org)"]
    assert [markdown.plain(turn.plan[0].text).splitlines() for turn in turns] == [
        [
            "🔥 **DiskFull** · critical · web1",
            "93% used",
            "Firing since 2030-01-31 03:00 UTC.",
            *details,
        ],
        [
            "✅ Resolved: **DiskFull** · critical · web1",
            "93% used",
            "It lasted 10 min, from 2030-01-31 03:00 UTC.",
            *details,
        ],
    ]
    assert "Resuelta" in alert_text.describe(delivery(language="es"), read(OFF).alerts[0])


def test_an_alert_that_resolves_with_another_start_keeps_its_own():
    turns, _ = notify((0, ON), (1, MOVED))
    assert "It lasted 10 min, from 2030-01-31 03:00" in turns[1].plan[0].text


def test_a_note_of_the_first_release_still_matches():
    identity = ["hook", "", sorted(ALERT["labels"].items()), "2030-01-31T03:00:00.123456+00:00"]
    name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
    known = {name: alertmanager.Posted("old", True, 0)}
    assert Receiver(known).receive(delivery(), read(OFF))[0].plan[0].trigger == "old"
    receiver = Receiver(known)
    assert not receiver.receive(delivery(), read(ON))
    assert receiver.incidents["old"].state == "firing"
    assert receiver.receive(delivery(), read(MOVED))[0].plan[0].trigger == "old"
    assert receiver.incidents["old"].state == "resolved"


def test_links_are_whole_and_noise_pushes_nothing_out():
    url = "https://example.org/{}?q=" + "sum(a_b)&copy;=" * 100
    noise = {f"__{n}__": "7" for n in range(9)} | {f"a{n}": "x" for n in range(9)}
    helm = {f"app_kubernetes_io_{n}": "x" * 40 for n in range(30)}
    alert = {name: url.format(name) for name in alertmanager.LINKS}
    notes = {"runbook_url": url.format("run"), "description": "x " * 400 + url.format("text")}
    alert["annotations"] = noise | notes | {"bad": "javascript:alert(1)"}
    labels = helm | {"__uid__": "7", "pod": "api-1"}
    turns, _ = notify((0, *(alert | {"labels": labels | {"zone": z}} for z in "ab")))
    text = turns[0].plan[0].text
    targets = [unescape(each) for each in re.findall('href="(.*?)"', to_html(text))]
    assert targets == [url.format(name) for name in ("run", *alertmanager.LINKS)]
    assert url.format("text") in markdown.plain(text)
    assert "\nzone=a, pod=api-1, " in text and "__" not in markdown.plain(text)


def test_alerts_that_are_left_out_are_reported_once(monkeypatch):
    monkeypatch.setattr(alertmanager, "MAX_ALERTS", 1)
    group = alertmanager.read({"alerts": [ALERT] * 3, "truncatedAlerts": 40})
    (notice, alert), (again, _) = (Receiver().receive(delivery(at), group) for at in (0, 60))
    assert "too large: 42." in notice.plan[0].text and "DiskFull" in alert.plan[0].text
    assert notice.trigger.id == again.trigger.id


def test_do_runs_once_and_only_a_call_gets_exact_values():
    do = (Reply("{labels.x} {labels.y}"), ToolCall("t", {"x": "{labels.x}"}), Consult("{text}"))
    odd = {"labels": {"x": "*a*\u202e{text}"}, "annotations": {}}
    (firing, resolved), _ = notify((0, odd), (1, odd), (2, odd | OFF), do=do)
    announce, reply, call, consult = firing.plan
    assert reply == Reply(r"\*a\*\\u202e{text} {labels.y}")
    assert call.arguments == {"x": "*a*\u202e{text}"}
    assert consult == Consult(markdown.plain(announce.text))
    assert (firing.user, len(resolved.plan)) == ("webhook:hook", 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([], "kind: json"),
        ({"alerts": [ALERT, 1]}, "alerts[1] must"),
        ({"alerts": [ALERT | {"status": []}]}, ".status"),
        ({"alerts": [ALERT | {"labels": {"a": 1}}]}, ".labels"),
        ({"alerts": [ALERT | {"annotations": "a"}]}, ".annotations"),
        ({"alerts": [ALERT | {"startsAt": "0001-01-01T00:00:00+01:00"}]}, ".startsAt"),
    ],
)
def test_a_wrong_notification_names_the_cause(data, cause):
    assert cause in alertmanager.read(data).why


@pytest.mark.parametrize(
    ("body", "sound"),
    [(b"[" * 32 + b"]" * 32, True), (b"[" * 33 + b"]" * 33, False), (b"\xff", False), (b"", False)],
)
def test_the_limits_of_a_body(body, sound):
    assert isinstance(payloads.parse(body), Malformed) != sound


@pytest.mark.parametrize(
    ("template", "data", "text"),
    [
        ("{a.b} {c.1} {d.e} {text}", {"a": {"b": 1}, "c": [0, True], "d.e": "_", "text": "t"},
         r"1 true \_ t"),
        ("{a.z} {c.2} {a.b.c}", {"a": {"b": 1}, "c": []}, "{a.z} {c.2} {a.b.c}"),
        ("", {"text": "# done"}, r"**hook**: \# done"),
        ("{a}", {"a": ""}, '**hook**\n```\n{\n "a": ""\n}\n```'),
        ("", [SECRET], '**hook**\n```\n[\n "•••"\n]\n```'),
        ("{a}", {"a": "x" * 1990 + SECRET + "y" * 50}, "x" * 1990 + "•••yyyyyyy…"),
    ],
    ids=["paths", "absent", "own text", "blank", "masked", "masked before it is cut"],
)  # fmt: skip
def test_the_text_of_a_json_payload(template, data, text):
    assert payloads.json_turn(delivery(text=template), data, "key").plan == (Announce(text),)


texts = st.text(st.characters(exclude_categories=()) | st.sampled_from("\ud800\n`{}"))
anything = st.recursive(
    st.none() | st.floats() | texts,
    lambda inner: st.lists(inner) | st.dictionaries(st.just("a") | texts, inner),
    max_leaves=8,
)


@given(anything, st.dictionaries(st.sampled_from(["a", "alertname", "summary"]) | texts, texts))
def test_whatever_comes_can_be_stored_sent_and_read_back(data, pairs):
    do = (Reply("{a} {labels.a}"), ToolCall("t", {"x": "{a} {labels.a}"}), Consult("{text}"))
    turns, _ = notify((0, {"labels": pairs, "annotations": pairs}), do=do)
    parsed = payloads.parse(json.dumps(data).encode())
    for turn in [*turns, payloads.json_turn(delivery(do=do), parsed, "key")]:
        assert codec.decode_turn(0, codec.encode_opening(turn), []) == turn
        assert turn.plan[0].text.encode().strip()
