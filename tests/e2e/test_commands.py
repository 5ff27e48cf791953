"""Commands, approvals, identities and the audit log, through a real launcher, Synapse and sshd."""

import re
import sqlite3

from kit.fleet import request, settle
from kit.models import Reply
from kit.person import eventually, in_thread, pill
from kit.programs import free_port

SECOND_PERSON = {"approval": "second_person"}


def relaying(tool, **arguments):
    """A model that calls one tool, and then repeats its result."""
    return lambda seen: (
        f"It said: {seen.results[-1]}" if seen.results else Reply(calls=[(tool, arguments)])
    )


async def test_every_way_to_a_shell_needs_the_person_and_their_signed_device(
    fleet, model, host, ssh, ana, eve
):
    llm = await model(relaying("ssh_command", target="web1", command=f"{host.record} model"))
    action = {"ssh": {"command": "note", "target": "web1", "args": {"word": "rule"}}}
    ops = await fleet.agent(
        ssh=ssh(ana, note={"read_only": True}),
        rules=[{"when": {"command": "jot"}, "do": [action, {"reply": "jotted"}]}],
        llm={"primary": llm.config},
        tools={"ssh_command": {}},
    )
    fleet.start()
    ways = {"model": "please", "name": "!note web1 name", "rule": "!jot"}
    ways["line"] = f"!ssh web1 {host.record} line"
    async with ana.another_device() as stolen:
        rooms = {
            "may not run": await eve.dm(ops),
            "not encrypted": await ana.dm(ops, encrypted=False),
            "not cross-signed": await stolen.dm(ops),
        }
        for why, room in rooms.items():
            for text in ways.values():
                await room.ask(text, f"Refused.*{why}")
            await settle(room)
            assert "jotted" not in room.shown()
    room = await ana.dm(ops)
    for word, text in ways.items():
        await room.ask(text, f"exit 0.*recorded {word}")
    assert host.ran() == [[word] for word in ways]


async def test_two_of_a_group_approve_across_a_crash(fleet, host, ssh, ana, bo, eve):
    two = {"approval": {"count": 2, "by": [ana.id, bo.id, eve.id]}}
    ops = await fleet.agent(ssh=ssh(ana, note=two))
    fleet.start()
    asker, first, second = await ana.room(ops, bo, eve)
    root = await asker.send("about web1")
    code = await request(asker, "!note web1 fix", in_thread(root))
    shown = await first.expect(code)
    assert (shown.mentions, shown.thread) == ([bo.id, eve.id], root)
    await asker.ask("!ping", "pong", in_thread(root))
    await asker.ask(f"!approve {code}", "Refused.*your own")
    await (await bo.dm(ops)).ask(f"!approve {code}", "Refused.*in this room")
    await first.react(shown.id, "✅")
    await first.expect("Refused.*reaction")
    await first.ask(f"!approve {code.upper()}", "still needed.*: 1")
    await first.ask(f"!approve {code}", "Refused.*counts once")
    fleet.kill()
    assert host.ran() == []
    fleet.start()
    result = await second.ask(f"!approve {code}", "exit 0")
    assert result.thread == root and f"Approved by {bo.id}, {eve.id}" in result.text
    await second.ask(f"!approve {code}", "Refused")
    assert host.ran() == [["fix"]]
    last = (await fleet.audit("--user", ana.id, "--target", "web1", "--since", "1h"))[-1]
    assert (last["event"], last["exit_code"], last["device"]) == ("finished", 0, ana.device)
    assert (last["approvers"], last["room"]) == ([bo.id, eve.id], asker.id)


async def test_a_request_can_be_denied_withdrawn_outlived_or_outdated(fleet, host, ssh, ana, bo):
    brief = {"brief": {"run": f"{host.record} brief", "approval": {"expires": 1}}}
    ops = await fleet.agent(ssh=ssh(ana, bo, note=SECOND_PERSON, commands=brief))
    fleet.start()
    asker, approver = await ana.room(ops, bo)
    await approver.ask(f"!deny {await request(asker, '!note web1 a')}", "Denied")
    withdrawn = await request(asker, "!note web1 b")
    await asker.ask("!cancel", "Cancelled")
    await approver.ask(f"!approve {withdrawn}", "Refused")
    await asker.ask("!brief web1", "Expired")
    outdated = await request(asker, "!note web1 c")
    fleet.configure(ssh=ssh(ana, bo, note=SECOND_PERSON | {"run": f"{host.record} -f {{word}}"}))
    await fleet.restart()
    await approver.ask(f"!approve {outdated}", "Refused.*config changed")
    assert host.ran() == []


async def test_a_tick_approves_where_anything_is_trusted(fleet, host, ssh, ana, bo):
    ops = await fleet.agent(ssh=ssh(ana, bo, note=SECOND_PERSON, trust="any"))
    fleet.start()
    asker, approver = await ana.room(ops, bo, encrypted=False)
    shown = await approver.expect(await request(asker, "!note web1 x"))
    await settle(asker)
    await approver.react(shown.id, "✅\ufe0f")
    await asker.expect("exit 0")


async def test_the_model_asks_first_and_goes_on_after_either_decision(fleet, model, host, ssh, ana):
    def script(seen):
        call = ("ssh_command", {"target": "web1", "command": f"{host.record} fix"})
        return f"It said: {seen.results[-1]}" if seen.results else Reply("To free space.", [call])

    llm = await model(script)
    ops = await fleet.agent(ssh=ssh(ana), llm={"primary": llm.config}, tools={"ssh_command": {}})
    fleet.start()
    room = await ana.dm(ops)
    await room.ask(f"!deny {await request(room, 'fix it')}", "It said.*Denied")
    since = len(room.events)
    await room.ask(f"!approve {await request(room, 'go on then')}", "It said.*recorded fix")
    order = "To free space.*Request approved.*exit 0.*It said"
    assert re.search(order, room.shown(since), re.DOTALL)
    assert host.ran() == [["fix"]]


async def test_two_agents_in_a_room_run_a_request_once(fleet, host, ssh, ana):
    section = ssh(ana, note={"approval": "confirm"})
    one, two = await fleet.agent("one", ssh=section), await fleet.agent("two", ssh=section)
    fleet.start()
    (room,) = await ana.room(one, two)
    await room.ask("!note web1 both", "Refused.*mention")
    code = await request(room, *pill(two, "Two", "!note web1 once"))
    since = len(room.events)
    await room.ask(f"!approve {code}x", "Refused.*mistyped")
    await room.ask(f"{one} !deny {code}y", "Refused.*mistyped")  # It has seen the first by now.
    await room.ask(f"!approve {code}", "exit 0")
    await room.ask(f"{one} !ping", "pong")
    senders = [a.sender for a in room.answers(since) if "mention" not in a.text]
    assert senders == [two, two, one, two, one]  # The first is the settled request.
    await fleet.cli("stop", "one")
    await room.ask("!approve abc", "Refused.*mistyped")
    assert host.ran() == [["once"]]


async def test_two_models_do_not_both_run_a_line(fleet, model, host, ssh, ana):
    call = ("ssh_command", {"target": "web1", "command": f"{host.record} once"})
    llm = await model(lambda seen: f"told {seen.results}" if seen.results else Reply(calls=[call]))
    config = {"llm": {"primary": llm.config}, "tools": {"ssh_command": {}}}
    section = ssh(ana, note={"read_only": True})
    one, two = [await fleet.agent(name, ssh=section, **config) for name in ("one", "two")]
    fleet.start()
    (room,) = await ana.room(one, two)
    await room.ask(f"{one} {two} look", "told.*exit 0")
    await room.expect("told.*Refused.*already started")
    assert host.ran() == [["once"]]


async def test_a_reset_identity_is_refused_until_the_operator_trusts_it(fleet, host, ssh, people):
    cy = await people("cy")
    old = await cy.master_key()
    ops = await fleet.agent(ssh=ssh(cy))
    fleet.start()
    await fleet.logs("event=running")
    await cy.reset_identity()
    room = await cy.dm(ops)
    await room.ask("!note web1 a", f"Refused.*mxfleet trust ops {cy.id}")
    declined = await fleet.cli("trust", "ops", cy.id, typed="n\n")
    assert declined.returncode == 1
    assert old in declined.stdout and await cy.master_key() in declined.stdout
    await room.ask("!note web1 b", "Refused")
    assert (await fleet.cli("trust", "ops", cy.id, typed="sí\n")).returncode == 0
    await room.ask("!note web1 c", "exit 0")
    assert host.ran() == [["c"]]


async def test_long_loud_and_far_flung_commands(fleet, host, ssh, ana):
    web = host.target | {"tags": ["web"]}
    commands = {
        "slow": {"run": "echo begun; sleep 60"},
        "loud": {"run": "seq 50000"},
        "leak": {
            "run": f"cat {fleet.folder}/agents/ops/config.yaml | grep token; echo card=42421717"
        },
    }
    targets = {"web1": web, "web2": web, "web3": web | {"port": free_port()}}
    ops = await fleet.agent(ssh=ssh(ana, commands=commands, targets=targets), mask=[r"card=\d+"])
    fleet.start()
    room = await ana.dm(ops)
    running = await room.ask("!slow web1", "Running.*\nbegun")
    assert (await room.ask("!cancel", "Cancelled.*\nbegun")).id == running.id
    await room.ask("!loud web1", "exit 0.*\n1\n.*\n50000\n")
    (file,) = await eventually(lambda: [a for a in room.answers() if "file" in a.content])
    assert (await room.download(file)).split()[-50000:] == [b"%d" % n for n in range(1, 50001)]
    leak = await room.ask("!leak web1", "exit 0")
    assert fleet.accounts["ops"].access_token not in leak.text + fleet.log
    assert "42421717" not in leak.text + fleet.log
    await room.ask("!note web x", "Failed.* 1 of 3 hosts.*web3.*exit 0.* web1, web2")


async def test_the_audit_log_is_mirrored_shown_and_checked(fleet, ssh, ana, eve):
    ops = await fleet.agent(ssh=ssh(ana))
    mirror = await ana.create_room(ops)
    fleet.configure(audit={"room": mirror.id})
    fleet.start()
    await mirror.joined(ops)
    room, outsider = await ana.dm(ops), await eve.dm(ops)
    await room.ask("!note web1 first", "exit 0")
    head = re.search("[0-9a-f]{64}", (await mirror.expect("exit 0.*first")).text)[0]
    await room.ask("!audit", f"exit 0.*{ana.id} · web1.*first")
    await outsider.ask("!audit", "no recent commands")
    assert (await fleet.cli("audit", "verify", "--head", head)).returncode == 0
    assert (await fleet.cli("audit", "verify", "--head", "0" * 64)).returncode == 1
    assert "record first  (exit 0)" in (await fleet.cli("audit")).stdout
    assert await fleet.audit("--until", "1h") == await fleet.audit("--agent", "other") == []
    await fleet.stop()
    for tampering, fault in [
        ("DELETE FROM audit WHERE number = 3", "at the end"),
        (
            "UPDATE audit SET record = replace(record, 'first', 'other') WHERE number = 2",
            "2 was changed",
        ),
        ("DELETE FROM audit WHERE number = 1", "1 was removed"),
    ]:
        with sqlite3.connect(fleet.folder / "data/fleet.db") as database:
            database.execute(tampering)
        checked = await fleet.cli("audit", "verify")
        assert checked.returncode == 1 and fault in checked.stderr
    with sqlite3.connect(fleet.folder / "data/fleet.db") as database:
        database.execute("INSERT INTO audit VALUES (4, '{', ''), (5, '[]', '')")
    listed = await fleet.cli("audit")
    assert (listed.returncode, "started" in listed.stdout) == (1, True)
    assert "entry 4 and 1 more cannot be read" in listed.stderr
    fleet.start()
    await room.ask("!audit", "no recent commands")
