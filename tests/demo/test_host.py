import asyncssh
import pytest
from kit.person import eventually
from kit.processes import has_ended

from mxfleet.demo.host import ADDRESS, open_host


@pytest.fixture(scope="module")
async def demo_host(tmp_path_factory):
    async with open_host(tmp_path_factory.mktemp("host")) as opened:
        yield opened


def connect(host, **changes):
    pinned = ([asyncssh.import_public_key(host.host_key)], [], [])
    options = {"client_keys": [host.key_file], "known_hosts": pinned, "agent_path": None}
    return asyncssh.connect(ADDRESS, host.port, username="demo", config=None, **options | changes)


async def test_a_command_runs_in_the_scratch_folder_without_our_secrets(demo_host, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    async with connect(demo_host) as connection:
        done = await connection.run('pwd; echo "key:$OPENAI_API_KEY" >&2; exit 3')
    scratch = demo_host.key_file.parent / "home"
    assert (done.stdout, done.stderr, done.exit_status) == (f"{scratch}\n", "key:\n", 3)


async def test_uptime_works_where_it_is_not_installed(demo_host, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    async with connect(demo_host) as connection:
        done = await connection.run("uptime", check=True)
    assert done.stdout.startswith("up ") and "load average" in done.stdout


async def test_only_its_own_key_gets_in(demo_host):
    other = asyncssh.generate_private_key("ssh-ed25519")
    with pytest.raises(asyncssh.PermissionDenied):
        await connect(demo_host, client_keys=[other], password="demo")


@pytest.mark.parametrize("how", ["signal", "hang up"])
async def test_a_command_and_its_children_can_be_stopped(demo_host, how):
    async with connect(demo_host) as connection:
        line = "sleep 600 & echo $!; wait"
        process = await connection.create_process(line, stdin=asyncssh.DEVNULL)
        child = int(await process.stdout.readline())
        if how == "signal":
            process.send_signal("TERM")
            assert (await process.wait()).exit_signal[0] == "TERM"
    await eventually(lambda: has_ended(child), "the child to end")
