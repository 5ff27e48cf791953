import asyncio
import os
import re
import shlex
from itertools import pairwise

import pytest
from kit.processes import has_ended
from kit.sshd import Sshd
from kit.toolbox import SECRET, context, eventually, local_target, target, toolbox

from mxfleet.core.values.tool_calls import Status
from mxfleet.tools.ssh.reporting import MAX_FILE

either_kind = pytest.mark.parametrize("tools", ["ssh", "local"], indirect=True)


@pytest.fixture
async def tools(host, request):
    local = getattr(request, "param", "") == "local"
    async with toolbox(targets=[local_target() if local else target(host)]) as box:
        yield box


def wait_for_file(path):
    """A command that runs until the test lets it go, or for a minute."""
    return f"for i in $(seq 1200); do [ -e {path} ] && break; sleep 0.05; done"


@either_kind
async def test_the_line_runs_once_and_as_it_is(tools, host):
    outcome = await tools.ssh(f"{host.record} 'a b' c")
    (result,) = outcome.hosts
    assert (outcome.status, result.exit_code, result.output) == (Status.OK, 0, "recorded a b c")
    assert result.seconds > 0
    assert host.ran() == [["a b", "c"]]


@pytest.mark.parametrize(
    ("line", "code", "output"),
    [
        (r"printf 'na\357ve \033[1;32mok\033[0m\n' >&2; exit 7", 7, "na\ufffdve ok"),
        ("wc -c", 0, "0"),
        (r"printf '1%%\r50%%\r100%%\r\ndone'", 0, "100%\ndone"),
        (f"echo {SECRET}", 0, "•••"),
        ("true", 0, ""),
    ],
)
@either_kind
async def test_output_and_exit_code(tools, line, code, output):
    (result,) = (await tools.ssh(line)).hosts
    assert (result.exit_code, result.output.strip()) == (code, output)
    assert result.status is (Status.FAILED if code else Status.OK)


@either_kind
async def test_a_command_that_is_killed_names_the_signal(tools):
    (result,) = (await tools.ssh("kill -KILL $$")).hosts
    assert (result.status, result.exit_code) == (Status.FAILED, None)
    assert "KILL" in result.why


@either_kind
async def test_a_daemon_holds_up_no_answer_and_survives_printing(tools, host, tmp_path):
    daemon = f"({wait_for_file(tmp_path / 'go')}; echo late; {host.record} alive) &"
    (result,) = (await tools.ssh(f"{daemon} seq 50000; printf started; exit 3")).hosts
    assert result.exit_code == 3 and result.output.endswith("50000\nstarted")
    assert host.ran() == []
    (tmp_path / "go").touch()
    await eventually(host.ran)


@either_kind
async def test_long_output_comes_whole_as_a_file(tools):
    files = []
    (result,) = (await tools.ssh("seq 100000", call_context=context(attach=files.append))).hosts
    lines = result.output.splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("1", "100000", 60)
    assert "bytes left out" in result.output
    assert [file.data.decode().split() for file in files] == [[str(n + 1) for n in range(100000)]]


async def test_a_flood_keeps_its_ends_within_the_limits(tools):
    files = []
    line = "echo first; head -c 50000000 /dev/zero | tr '\\0' x; echo; echo last"
    (result,) = (await tools.ssh(line, call_context=context(attach=files.append))).hosts
    assert re.fullmatch(r"first\nx+\n\[… 4999\d{4} bytes left out …]\nx+\nlast", result.output)
    assert len(result.output.encode()) < 3100
    (file,) = files
    assert MAX_FILE * 0.99 < len(file.data) <= MAX_FILE
    assert file.data.startswith(b"first\n") and file.data.endswith(b"\nlast\n")


@either_kind
async def test_an_endless_flood_leaves_room_for_other_commands_and_can_be_cancelled(tools):
    reports = []
    call = context(progress=reports.append)
    flood = asyncio.create_task(tools.ssh("yes", call_context=call))
    await eventually(lambda: reports and reports[-1].hosts[0].output)
    assert (await tools.ssh("echo here")).hosts[0].output == "here"
    call.cancelled.set()
    assert (await flood).status is Status.CANCELLED


@either_kind
async def test_progress_is_paced_and_shows_no_half_of_a_secret(tools, tmp_path):
    reports, times = [], []

    def note(report):
        reports.append(report.hosts[0])
        times.append(asyncio.get_running_loop().time())

    line = (
        f"seq 3; printf '{SECRET[:12]}'; echo noise >&2; {wait_for_file(tmp_path / 'go')}; "
        f"echo '{SECRET[12:]}'; for i in $(seq 12); do echo $i; sleep 0.1; done"
    )
    running = asyncio.create_task(tools.ssh(line, call_context=context(progress=note)))
    await eventually(lambda: reports and "noise" in reports[-1].output)
    (tmp_path / "go").touch()
    outcome = await running
    assert (reports[0].status, reports[0].output) == (Status.RUNNING, "")
    assert "•••" in outcome.hosts[0].output
    assert "hunter" not in repr([reports, outcome])
    assert all(later - earlier > 0.49 for earlier, later in pairwise(times))


async def test_a_timeout_gives_the_output_so_far(tools, tmp_path):
    await tools.ssh("true")
    line = f"printf 'Password:'; {wait_for_file(tmp_path / 'go')}"
    outcome = await tools.ssh(line, timeout=1.5)
    (tmp_path / "go").touch()
    assert outcome.status is Status.TIMED_OUT
    assert outcome.hosts[0].output.startswith("Password:")
    assert "may still be running" in outcome.hosts[0].why


async def test_cancelling_signals_a_whole_pipeline_or_says_that_it_did_not_end(
    tools, host, tmp_path
):
    logged = len(host.log.read_text())
    call = context()
    pid_file = tmp_path / "pid"
    inner = f"echo $$ > {pid_file}; {wait_for_file(tmp_path / 'go')}"
    running = asyncio.create_task(tools.ssh(f"sh -c {shlex.quote(inner)} | cat", call_context=call))
    pid = int(await eventually(lambda: pid_file.exists() and pid_file.read_text()))
    call.cancelled.set()
    (result,) = (await running).hosts
    assert result.status is Status.CANCELLED
    # Some versions of sshd pass on no signal for root.
    if os.geteuid() == 0 and not has_ended(pid):
        assert "did not see it end" in result.why
        assert "session_signal_req" in host.log.read_text()[logged:]
        (tmp_path / "go").touch()
    else:
        assert "it ended" in result.why
    await eventually(lambda: has_ended(pid))


async def test_a_command_outlives_the_launcher(host, tmp_path):
    logged = len(host.log.read_text())
    line = f"{host.record} before; {wait_for_file(tmp_path / 'go')}; {host.record} after"
    async with toolbox(targets=[target(host)]) as tools:
        running = asyncio.create_task(tools.ssh(line))
        await eventually(host.ran)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
    (tmp_path / "go").touch()
    await eventually(lambda: host.ran() == [["before"], ["after"]])
    assert "session_signal_req" not in host.log.read_text()[logged:]


@either_kind
async def test_nothing_starts_once_cancelled(tools, host):
    call = context()
    call.cancelled.set()
    outcome = await tools.ssh(str(host.record), call_context=call)
    assert (outcome.status, outcome.hosts[0].status) == (Status.CANCELLED, Status.SKIPPED)
    assert host.ran() == []


async def test_outputs_that_differ_only_in_what_is_left_out_do_not_look_equal(tools):
    runs = [tools.ssh(f"seq 99; echo {x}; seq 99", call_context=context(hosts=3)) for x in "abb"]
    first, second, third = [(await run).hosts[0].output for run in runs]
    assert first != second == third


async def test_one_of_many_hosts_keeps_only_its_share(tools):
    files = []
    call = context(attach=files.append, hosts=1000)
    (result,) = (await tools.ssh("seq 100000", call_context=call)).hosts
    (file,) = files
    assert len(result.output) < 600 and 7000 < len(file.data) <= MAX_FILE // 1000
    assert file.data.startswith(b"1\n2\n") and file.data.endswith(b"\n100000\n")


@either_kind
async def test_a_terminal_is_given_only_on_request_and_its_output_is_plain(tools):
    line = rf"test -t 0 -a -t 1 && printf '1%%\r\033[32m99%%\033[0m\n{SECRET}\n'$TERM >/dev/tty"
    assert (await tools.ssh(line)).hosts[0].exit_code == 1
    (result,) = (await tools.ssh(line, tty=True)).hosts
    assert (result.exit_code, result.output) == (0, "99%\n•••\ndumb")


@either_kind
async def test_a_prompt_on_a_terminal_ends_with_the_timeout(tools, tmp_path):
    await tools.ssh("true")
    line = f"echo $$ > {tmp_path}/pid; printf Password:; read answer"
    (result,) = (await tools.ssh(line, tty=True, timeout=1)).hosts
    assert (result.status, result.output) == (Status.TIMED_OUT, "Password:")
    assert "did not see" not in result.why
    assert has_ended(int((tmp_path / "pid").read_text()))


async def test_a_host_that_gives_no_terminal_runs_nothing(tmp_path):
    with Sshd(tmp_path, options=["PermitTTY no"]) as server:
        async with toolbox(targets=[target(server)]) as tools:
            (result,) = (await tools.ssh(str(server.record), tty=True)).hosts
        assert (result.status, server.ran()) == (Status.FAILED, [])
        assert "PermitTTY" in result.why
