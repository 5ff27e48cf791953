"""Imported hosts in a running fleet."""

import json


async def test_a_reload_applies_and_prints_a_changed_inventory(fleet, ssh, host, ana):
    defaults = dict(host.target)
    address, port = defaults.pop("host"), defaults.pop("port")
    reach = {"ansible_host": address, "ansible_port": port}
    jumping = reach | {"ansible_ssh_common_args": f"-J {address}:{port}"}

    def write(**hostvars):
        inventory = {"_meta": {"hostvars": hostvars}, "web": {"hosts": list(hostvars)}}
        fleet.write("agents/ops/hosts.json", json.dumps(inventory))

    write(web1=reach)
    ops = await fleet.agent(ssh=ssh(ana, targets={}, defaults=defaults, inventory="hosts.json"))
    fleet.start()
    await fleet.logs("agent=ops event=running")
    write(web2=jumping)
    assert (await fleet.cli("reload")).stdout.splitlines() == [
        "ops: hosts added: web2",
        "ops: hosts removed: web1",
        "ops: tag web gained web2; lost web1",
        "Reloaded.",
    ]
    await fleet.logs("tag web gained web2; lost web1")
    before = host.logins()  # Other tests share the server.
    await (await ana.dm(ops)).ask("!note web2 x", "exit 0")
    assert (len(host.ran()), host.logins() - before) == (1, 2)
