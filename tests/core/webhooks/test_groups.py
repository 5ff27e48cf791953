"""The incidents that notifications open: single alerts, groups and digests."""

from dataclasses import replace

import pytest
from kit.notifications import Receiver

from mxfleet.core.incidents import lifecycle
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.actions import Amend, Announce, Consult, Follow, Reply
from mxfleet.core.values.agent import Webhook
from mxfleet.core.values.incident import Event
from mxfleet.core.values.messages import Post, Priority
from mxfleet.core.values.monitoring import Escalation
from mxfleet.core.values.settings import Target
from mxfleet.core.values.ssh_policy import SshPolicy
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.core.webhooks import alertmanager
from mxfleet.core.webhooks.incidents import Backlog
from mxfleet.core.webhooks.payloads import Delivery
from mxfleet.matrix.outgoing.split import split
from mxfleet.store import codec

ANA = "@ana:example.org"
TARGETS = [
    Target("Web1", "web1.example.org", "u", tags=("web",)),
    Target("six", "2001:db8::1", "u"),
    Target("a", "10.0.0.1", "u", port=2201),
    Target("b", "10.0.0.1", "u", port=2202),
]


def on(instance="web1", name="DiskFull", starts="2030-01-31T03:00:00Z", **labels):
    labels |= {"alertname": name, "instance": instance, "job": "node"}
    return {"status": "firing", "labels": labels, "startsAt": starts}


def off(*args, **labels):
    return on(*args, **labels) | {"status": "resolved", "endsAt": "2030-01-31T03:10:00Z"}


class Hook(Receiver):
    def __init__(self, **keys):
        super().__init__(ssh=SshPolicy(targets={each.name: each for each in TARGETS}))
        self.hook, self.now = Webhook("in", "alertmanager", (), "!room", notify=(ANA,), **keys), 0

    def __call__(self, *alerts, after=1, room="!room", **body):
        self.now += after
        delivery = Delivery(self.hook, room, self.now, "en", Mask(["a-secret-value"]))
        return self.receive(delivery, alertmanager.read({"alerts": list(alerts)} | body))

    @property
    def last(self):
        return [*self.incidents.values()][-1]

    @property
    def states(self):
        return [each.state for each in self.incidents.values()]


def kinds(turns):
    return [type(turn.plan[0]) for turn in turns]


def test_an_alert_is_an_incident_with_its_query():
    hook = Hook()
    (turn,) = hook(on() | {"generatorURL": "http://elsewhere/graph?g0.expr=up+%3D%3D+0&g0.tab=1"})
    assert (hook.last.query, turn.plan[0].mentions) == ("up == 0", (ANA,))
    assert kinds(hook(off())) == [Amend] and hook.states == ["resolved"]


@pytest.mark.parametrize(
    ("value", "target"),
    [
        *(("WEB1", "Web1"), ("web1:9100", "Web1"), ("Web1.Example.org:80", "Web1")),
        *(("[2001:DB8:0::1]:9100", "six"), ("2001:db8::1", "six"), ("10.0.0.1:2202", "b")),
        *((each, "") for each in ("web", "web*", "web1,six", "10.0.0.1:9100", "db9")),
    ],
)
def test_host_is_one_target_or_the_command_is_refused(value, target):
    hook = Hook(host_label="instance", do=(ToolCall("ssh", {"target": "{host}"}), Reply("next")))
    _, action, *rest = hook(on(value))[0].plan
    if target:
        assert (action.arguments, hook.last.hosts) == ({"target": target}, (target,))
    else:
        assert action.refusal and f"`{value}`" in action.text and not rest


@pytest.mark.parametrize("group", [False, True])
def test_an_incident_that_polling_resolved(group):
    hook = Hook(group=group)

    def poll():
        hook.save(lifecycle.resolved(hook.agent, hook.last, "over", hook.now).incident)

    hook(on())
    poll()
    assert not hook(on())
    assert kinds(hook(on(), after=200)) == [Announce]
    poll()
    assert not hook(off()) and not hook(off(), after=200)


@pytest.mark.parametrize("group", [False, True])
def test_a_refused_message_is_posted_again_and_pages_once(group):
    hook = Hook(group=group, escalate=(Escalation(60, (ANA,)),))
    hook.undelivered.add(hook(on())[0].trigger.id)
    assert kinds(hook(on())) == [Announce]
    assert [bool(each.due_at) for each in hook.incidents.values()] == [False, True]


def test_an_inhibited_alert_pages_as_soon_as_it_is_sent_again():
    hook = Hook(group=True)
    hook(on("source"), on("inhibited"))
    hook(off("source"), status="resolved")
    assert not hook(on("source"))
    assert kinds(hook(on("inhibited"))) == [Announce]


def test_a_group_is_one_message_that_stays_current():
    hook = Hook(group=True, do=(Reply("{labels.job} {labels.instance}"),))
    (turn,) = hook(on("a"), on("b"), on("c", "HostDown", severity="critical"))
    assert turn.plan[1] == Reply("node {labels.instance}")
    assert turn.plan[0].text.splitlines()[:3] == [
        "🔥 **HostDown, DiskFull**",
        "3 firing, 0 resolved.",
        "• HostDown · critical · c",
    ]
    assert not hook(on("b"), on("a"))
    assert "3 firing, 1 resolved" in hook(off("a"), on("d"))[0].plan[0].text
    assert not hook(on("a"), on("b")) and not hook(off("a"), status="resolved")
    (edit,) = hook(off("b"), off("d"), status="resolved")
    assert "Resolved" in edit.plan[0].text and "possibly still firing: 1" in edit.plan[0].text
    assert kinds(hook(on("a", starts="2030-01-31T05:00:00Z"))) == [Announce]
    assert kinds(hook(on("z"), groupKey="other")) == [Announce]
    assert hook.states == ["resolved", "firing", "firing"]


def test_neither_a_truncated_nor_a_late_resolution_ends_a_group():
    hook = Hook(group=True)
    hook(on("a"), on("b"))
    hook(off("a"), status="resolved", truncatedAlerts=1)
    hook(on("b", starts="2030-01-31T05:00:00Z"))
    assert not hook(off("b"), status="resolved") and hook.states == ["firing"]


def test_a_new_alert_in_a_silenced_group_pages():
    hook = Hook(group=True)
    hook(on("a"))
    silence = Event("silenced", 1, (ANA,), until=9000)
    hook.save(lifecycle.silenced(hook.agent, hook.last, silence, ["id"]).incident)
    page, _ = hook(on("new"))
    assert "new" in page.plan[1].text and page.priority is Priority.ALERT
    assert hook.states == ["firing"]


@pytest.mark.parametrize("group", [False, True])
def test_every_name_is_shown_and_the_message_fits_one_event(group):
    hook, names = Hook(group=group), [f"Name_&_é{n:04}" for n in range(1000)]
    turns = hook(*(on(f"web{n}", names[n % 1000]) for n in range(2000)))
    first, rest = (split(Post(turn.plan[0].text)) for turn in turns)
    shown = "".join(part.body for part in first + rest)
    assert len(first) == 1 and all(name in shown for name in names)
    assert codec.decode(type(hook.last), codec.encode(hook.last)) == hook.last


def test_a_storm_is_a_digest_with_a_do_for_each_alert():
    hook = Hook(do=(Consult("Why?"),))
    digest, *do = hook(*(on(f"web{n}x") for n in range(15)))
    assert (digest.priority, do[0].priority) == (Priority.DIGEST, Priority.DETAIL)
    assert kinds(do) == [Follow] * 15 and len({turn.trigger.id for turn in do}) == 15
    assert "web7x" in do[7].plan[1].prompt
    assert kinds(hook(on("later"), after=10)) == [Announce]
    assert kinds(hook(*(off(f"web{n}x") for n in range(15)))) == [Amend]
    assert hook.states == ["resolved", "firing"]
    assert kinds(hook(*(off(f"unseen{n}") for n in range(15)))) == [Announce]
    assert kinds(hook(*(on(f"few{n}") for n in range(14)))) == [Announce] * 14


@pytest.mark.parametrize("group", [False, True])
def test_small_notifications_join_a_digest_that_names_what_it_overtakes(group):
    hook = Hook(group=group, do=(Reply("looking"),))
    hook.backlog = Backlog(capacity=4, waiting=4, titles=("Waiting",))
    assert kinds(hook(on(name="A"), groupKey="a")) == [Announce, Follow]
    hook.backlog = replace(hook.backlog, waiting=1)
    edit, _ = hook(on(name="B"), groupKey="b", after=5)
    assert "A ×1, B ×1" in edit.plan[0].text and "Waiting" in edit.plan[0].text
    later = hook(on(name="B"), on("web2", "B"), groupKey="b", after=60)
    assert kinds(later) == [Amend if group else Announce]


def test_a_resolution_follows_an_upgraded_room():
    hook = Hook()
    hook(on())
    assert hook(off(), room="!new")[0].conversation.room == "!new"
