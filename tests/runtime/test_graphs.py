"""`!graph`, what is posted under an alert, and `prometheus_query`, with a real Prometheus."""

import asyncio

import pytest
from kit.incidents import alerting, fire, stored
from kit.person import eventually
from kit.programs import free_port
from kit.toolbox import SECRET, toolbox
from kit.turns import ANA, BO, message
from typer.testing import CliRunner

from mxfleet.cli.app import app
from mxfleet.config import load_fleet
from mxfleet.core.values.actions import Reply
from mxfleet.core.values.graph import Picture
from mxfleet.core.values.messages import Priority
from mxfleet.core.values.monitoring import Monitoring, Service
from mxfleet.core.values.settings import ToolSettings
from mxfleet.core.values.tool_calls import Status
from mxfleet.monitoring import drawing, prometheus
from mxfleet.runtime.commands.alert_context import MAX_WAITING, _last_commands


@pytest.fixture
def ops(local_agent, disk_metrics, monkeypatch):
    """An agent that keeps the charts that it would draw, and the files that it sends."""
    local_agent.configure(**alerting({"prometheus": disk_metrics}, graph=True))
    local_agent.charts, local_agent.files, local_agent.may_draw = [], [], asyncio.Event()
    local_agent.may_draw.set()

    async def draw(chart):
        local_agent.charts.append(chart)
        await local_agent.may_draw.wait()
        return Picture(b"png")

    async def send_file(to, file, key, *, priority):
        local_agent.files.append((to.thread, file, priority))

    monkeypatch.setattr(drawing, "draw", draw)
    local_agent.chat.send_file = send_file
    return local_agent


async def say(agent, *args, **where):
    await agent.take(message(*args, **where))
    await agent.idle()


async def test_a_typed_query_is_drawn_and_unreadable_names_follow_as_text(ops, monkeypatch):
    monkeypatch.undo()
    async with ops.running():
        await say(ops, "!graph 5m “label_replace(vector(1), “city”, “東京”, “”, “”)”")
    ((_, file, priority),) = ops.files
    assert file.data.startswith(b"\x89PNG") and priority is Priority.PERSON
    assert "`city=東京`" in ops.chat.texts[0]


@pytest.mark.parametrize(
    ("typed", "user", "words"),
    [
        ("!graph rate(", ANA, ("Failed", "parse error")),
        ("!graph 91d disk", ANA, ("Refused", "90 days")),
        ("!graph " + "a" * 4001, ANA, ("Refused", "4000 characters")),
        ("!graph wide", ANA, ("Refused", "1000 series")),
        ("!graph", ANA, ("No alert", "give a query")),
        ("!graph disk", BO, ("Refused", "monitoring.users")),
    ],
    ids=range(6),
)
async def test_a_graph_that_cannot_be_made_says_why(ops, typed, user, words):
    async with ops.running():
        await say(ops, typed, user)
    assert all(each in ops.chat.texts[0] for each in words) and not ops.files


async def test_without_the_extra_the_command_and_check_say_how_to_install_it(ops, monkeypatch):
    monkeypatch.setattr(drawing, "installed", lambda: False)
    async with ops.running():
        await say(ops, "!graph disk")
    assert "mxfleet[graphs]" in ops.chat.texts[0]
    checked = CliRunner().invoke(app, ["check", "-C", str(ops.folder)])
    assert "warning: webhooks.in.graph needs matplotlib" in checked.output


async def test_cancel_stops_a_graph(ops):
    ops.may_draw.clear()
    async with ops.running():
        await ops.take(message("!graph disk"))
        await eventually(lambda: ops.charts, lambda: "a chart")
        await say(ops, "!cancel")
    assert "Cancelled" in ops.chat.texts[0] and not ops.files


async def test_an_alert_gets_its_own_series_with_the_threshold_and_the_start(ops):
    async with ops.running():
        _, root = await fire(ops, "web3", query="disk > 0.9")
        await ops.idle()
        await say(ops, "!graph 2h", thread=root)
    assert [(to, priority) for to, _, priority in ops.files] == [
        (root, Priority.BACKGROUND),
        (root, Priority.PERSON),
    ]
    for chart, seconds in zip(ops.charts, (3600, 7200), strict=True):
        assert [each.name[9:] for each in chart.lines[:3]] == ["web3", "web7", "web9"]
        assert chart.threshold.at == 0.9 and chart.start
        assert chart.window.end - chart.window.start == seconds
    assert len(ops.chat.texts) == 1


async def test_too_many_series_leave_those_over_the_threshold(ops):
    async with ops.running():
        await fire(ops, query="wide > 1097")
        await ops.idle()
    assert {each.name for each in ops.charts[0].lines} == {"n=1098", "n=1099"}


async def test_a_storm_gets_every_page_and_do_but_few_graphs(ops):
    ops.may_draw.clear()
    async with ops.running():
        for n in range(25):
            await fire(ops, f"web{n}", [Reply("done")], query="vector(1)")
        await eventually(lambda: len(ops.worker.tasks) == MAX_WAITING, lambda: "the rest to end")
        assert len(ops.chat.texts) == 50
        ops.may_draw.set()
        await ops.idle()
    assert len(ops.files) == MAX_WAITING


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (None, "cannot reach"),
        (b"", "did not answer"),
        (b'HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\n{"data": 1}', "does not answer like"),
    ],
)
async def test_a_broken_prometheus_is_mentioned_once(ops, monkeypatch, answer, why):
    async def serve(reader, writer):
        await reader.read(1)
        writer.write(answer)
        await reader.read()
        writer.close()

    monkeypatch.setattr(prometheus, "TIMEOUT", 0.2 if answer == b"" else 15)
    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        port = free_port() if answer is None else server.sockets[0].getsockname()[1]
        ops.configure(**alerting({"prometheus": f"http://127.0.0.1:{port}"}, graph=True))
        async with ops.running():
            await fire(ops, query="up == 0")
            await ops.idle()
    _, notice = ops.chat.texts
    assert "No graph" in notice and why in notice


async def test_an_alert_lists_what_ran_on_its_host_from_its_room(local_agent):
    hosts = {"web1": {"local": True}, "web2": {"local": True}}
    note = {"run": "echo {word}", "args": {"word": "[a-z]+"}, "targets": list(hosts)}
    config = alerting()
    config["ssh"] |= {"targets": hosts, "commands": {"note": note | {"users": [ANA]}}}
    local_agent.configure(**config)
    async with local_agent.running() as agent:
        await say(agent, "!note web1 here")
        await say(agent, "!note web1 private", room="!other")
        await say(agent, "!note web2 private", room="!other")
        await fire(agent, "web2", hosts=("web2",))
        await agent.idle()
        assert len(agent.chat.texts) == 4
        incident, _ = await fire(agent, "web1", hosts=("web1",))
        listed = await agent.chat.shows("Last run")
        await say(agent, "!note web1 later")  # Like the alert's `do`, it ran after the alert came.
        assert await _last_commands(agent.worker.context, await stored(agent, incident)) == listed
    assert "echo here" in listed and "private" not in listed


async def test_the_tool_gives_values_cuts_them_and_masks_them(disk_metrics):
    monitoring = Monitoring(prometheus=Service(disk_metrics))
    async with toolbox(ToolSettings("prometheus_query"), monitoring=monitoring) as box:

        async def ask(query, **more):
            return await box.call("prometheus_query", query=query, **more)

        assert (await ask("disk > 0.9")).text == 'disk{instance="web7"} 0.95'
        assert (await ask("1 / 0")).text == "{} inf"
        assert "no series" in (await ask("missing")).text
        cut = (await ask("disk", range="30m")).text
        assert len(cut) < 8200 and "of 200 series left out" in cut
        assert cut.splitlines()[0].count("Z=0.95") == 31
        secret = await ask(f'label_replace(vector(1), "a", "{SECRET}", "", "")')
        assert secret.text == '{a="•••"} 1'
        assert "parse error" in (await ask("rate(")).why
        assert (await ask("disk", range="soon")).status is Status.FAILED


def test_the_tool_needs_a_prometheus(local_agent):
    with (local_agent.home / "config.yaml").open("a") as config:
        config.write("tools: {prometheus_query: {}}\n")
    (problem,) = load_fleet(local_agent.folder, {}).broken["ops"]
    assert "set monitoring.prometheus" in str(problem)


async def test_a_plugin_s_tool_of_the_same_name_keeps_working(local_agent):
    plugin = (
        "from mxfleet import tool\n@tool\n"
        "def prometheus_query(n: int) -> str:\n    'Ask.'\n    return f'mine {n + 1}'\n"
    )
    rule = {
        "when": {"command": "q"},
        "do": [{"tool": {"name": "prometheus_query", "args": {"n": 1}}}],
    }
    local_agent.configure(plugin=plugin, tools={"prometheus_query": {}}, rules=[rule])
    async with local_agent.running() as agent:
        await say(agent, "!q")
    assert "mine 2" in agent.chat.texts[0]
