"""`mxfleet demo` as its own process, with all its real servers."""

import asyncio
import fcntl
import os
import re
import signal
import subprocess
import sys
import termios
from contextlib import suppress

import aiohttp
import psutil
import pytest
from kit.models import KEY, Reply
from kit.person import eventually
from kit.processes import has_ended

from mxfleet.core.values.settings import MatrixAccount
from mxfleet.matrix.user import open_user

DEMO = [sys.executable, "-m", "mxfleet", "demo"]


class Demo:
    def __init__(self, temporary, arguments, env, terminal):
        self.temporary, self.output = temporary, ""
        options = {"env": os.environ | env | {"TMPDIR": str(temporary), "TERM": "xterm"}}
        options["env"]["PROMPT_TOOLKIT_NO_CPR"] = "1"
        if terminal:
            self.keys, inside = os.openpty()
            termios.tcsetwinsize(inside, (24, 100))
            options["preexec_fn"] = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            streams, self.screen = (inside, inside), self.keys
        else:
            (reads, self.keys), (self.screen, writes) = os.pipe(), os.pipe()
            streams = reads, writes
        options |= {"stdin": streams[0], "stdout": streams[1], "stderr": streams[1]}
        self.process = subprocess.Popen([*DEMO, *arguments], start_new_session=True, **options)
        for descriptor in set(streams):
            os.close(descriptor)
        self.open = {self.keys, self.screen}
        asyncio.get_running_loop().add_reader(self.screen, self._read)

    def _read(self):
        data = b""
        with suppress(OSError):
            data = os.read(self.screen, 65536)
        self.output += data.decode(errors="replace")
        if not data:
            self.close(self.screen)

    def close(self, descriptor):
        if descriptor in self.open:
            self.open.remove(descriptor)
            asyncio.get_running_loop().remove_reader(descriptor)
            os.close(descriptor)

    def type(self, text):
        os.write(self.keys, text.encode())

    async def shows(self, pattern):
        async with asyncio.timeout(180):
            while not (found := re.search(pattern, self.output)):
                assert self.screen in self.open, f"it ended without showing {pattern!r}"
                await asyncio.sleep(0.05)
        return found

    def processes(self):
        """All that it starts have their working folder inside its temporary one."""
        inside = f"{self.temporary}/"
        every = psutil.process_iter(["cwd", "name"])  # Read at once, since any may end.
        return [p for p in every if (p.info["cwd"] or "").startswith(inside)]

    async def ends_cleanly(self):
        status = await asyncio.to_thread(self.process.wait, 120)
        await eventually(lambda: self.screen not in self.open, "the end of its output")
        await eventually(lambda: not self.processes(), "its processes to end")
        assert not list(self.temporary.iterdir())
        assert "Traceback" not in self.output
        return status


@pytest.fixture
async def demo(tmp_path):
    started = []

    def start(*arguments, terminal=False, **env):
        (tmp_path / "tmp").mkdir()
        started.append(Demo(tmp_path / "tmp", arguments, env, terminal))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()
        for descriptor in list(each.open):
            each.close(descriptor)
        print(each.output)


async def run_from_another_client(output, folder):
    names = ("Homeserver", "User", "Password", "Recovery key")
    url, user_id, password, key = (re.search(rf"  {name} +(.+)", output)[1] for name in names)
    account, seen = MatrixAccount(url, user_id, password=password, recovery_key=key), []
    async with (
        aiohttp.ClientSession() as http,
        open_user(account, http=http, folder=folder) as user,
    ):
        listening = asyncio.create_task(user.listen(seen.append))
        try:
            room = await user.create_room(["@ops:localhost"], direct=True)
            await user.wait_for_members(room, "@ops:localhost")
            await user.say(room, "!uptime demo")
            await eventually(lambda: any("exit 0" in str(s.shown) for s in seen), "a result")
        finally:
            listening.cancel()
            await asyncio.wait([listening])


async def test_a_piped_tour(demo, tmp_path):
    # Someone's real fleet in the environment must not leak into the demo's.
    chat = demo(MATRIX_HOMESERVER="http://127.0.0.1:1", ENABLE_OPS="false")
    chat.type("!ping\n!uptime demo\n\nhow are you?\n/room\njust chatting\n!maintenance demo on\n")
    code = (await chat.shows(r"/bo\n  !approve (\w+)"))[1]
    assert re.search(r"(?s)\n  pong\n.*exit 0.*no model.*--model.*start with @ops", chat.output)
    await run_from_another_client(chat.output, tmp_path / "element")

    chat.type(f"!approve {code}\n/bo\n!approve {code}\n/nope\n{'x' * 50_000}\n")
    chat.type("/assistant\nthanks\n/coder\n!epoch 0")
    chat.close(chat.keys)
    assert await chat.ends_cleanly() == 0
    in_order = ["Refused", "exit 0", "Approved by @bo", "/nope is not", "Not sent", "👍", "1970"]
    assert re.search("(?s)" + ".*".join(in_order), chat.output)


async def test_an_alert_pages_is_fixed_and_has_a_timeline(demo):
    chat = demo()
    chat.type("/alert\n/alert\n!ack on it\n!status\n!restart web3\n!timeline\n")
    chat.close(chat.keys)
    assert await chat.ends_cleanly() == 0
    in_order = [
        *("AppDown", "Paging @ana", "v1 is down", "!ack on it", "still firing", "Acknowledged"),
        *("acknowledged by @ana", "v1 is healthy", "Resolved", "healthy again", "Time to resolve"),
        *("webhook:alerts: sh app.sh status on web3", "on it", "restart on web3", r"timeline-.*md"),
    ]
    assert re.search("(?s)" + ".*".join(in_order), chat.output)


async def test_the_guide_leads_through_a_deploy_that_fails_and_resumes(demo):
    chat = demo()

    async def send(line, pattern):
        chat.output = ""
        chat.type(f"{line}\n")
        return await chat.shows(f"(?s){pattern}")

    async def approved(line, pattern):
        return await send((await send(line, r"send (!approve \w+) to"))[1], pattern)

    def releases():
        return [path.read_text() for path in sorted(chat.temporary.glob("*/web?/home/release"))]

    guide = await send("/rollout", r"(!break \w+).*(!deploy \w+ \w+).*(!app \w+).*!resume")
    await send(guide[1], "exit 0")
    halted = r"Halted.*Rolled back · web2.*v2 is down.*Not run · web3.*(!fix \w+)\n  (!resume \w+)"
    advice = await approved(guide[2], halted)
    assert releases() == ["v2 port=8080\n", "v1 port=8080\n", "v1 port=8080\n"]
    await send(guide[3], "web2\n  v1 is healthy, in service")

    await send(advice[1], "exit 0")
    await approved(advice[2], "Done · 2 of 2")
    assert releases() == ["v2 port=8080\n"] * 3
    assert not list(chat.temporary.glob("*/web?/home/drained"))
    chat.close(chat.keys)
    assert await chat.ends_cleanly() == 0


async def test_a_slow_model_and_a_kill(demo, model):
    llm = await model(Reply(["one ", "\x1b[2J", *["two "] * 6, "three"], delay=0.4), api="chat")
    env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": llm.config["base_url"]}
    chat = demo("--model", "openai:scripted", **env)
    chat.type("count\n!ping\n!load demo\n")
    await chat.shows(r"(?s)three.*pong")
    assert chat.output.count("one ") == 1
    assert "\x1b" not in chat.output and KEY not in chat.output
    for path in chat.temporary.rglob("*"):
        assert not path.is_file() or KEY.encode() not in path.read_bytes()

    await eventually(
        lambda: any("sleep" in p.info["name"] for p in chat.processes()), "the command"
    )
    children = psutil.Process(chat.process.pid).children(recursive=True)
    chat.process.kill()
    await eventually(lambda: all(map(has_ended, children)), "its processes to end")


async def test_live_output_and_a_closed_terminal(demo):
    chat = demo(terminal=True)
    await chat.shows("ana to ops>")
    chat.type("!load demo\r")
    await chat.shows("Running")
    chat.type("!cancel\r")
    await chat.shows("Cancelled")

    chat.type("!break web3\r!deploy web v2\r")
    approve = (await chat.shows(r"send (!approve \w+) to"))[1]
    chat.type(f"{approve}\r")
    await chat.shows("To stop it")
    chat.type("!status\r")
    await chat.shows("correct the typo")
    assert chat.output.rindex("In progress") < chat.output.rindex("Halted")
    chat.close(chat.keys)
    await chat.ends_cleanly()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_while_it_starts(demo, number):
    chat = demo()
    await eventually(chat.processes, "Synapse")
    chat.process.send_signal(number)
    assert await chat.ends_cleanly() == 128 + number


def test_without_synapse_it_says_how_to_get_it():
    program = "import sys; sys.modules['synapse'] = None; import mxfleet.__main__"
    done = subprocess.run([sys.executable, "-c", program, "demo"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "pip install '.[demo]'" in done.stderr
