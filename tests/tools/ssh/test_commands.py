import asyncio
import os
import re
import shlex
from itertools import pairwise

import pytest
from kit.processes import has_ended
from kit.programs import free_port
from kit.toolbox import SECRET, context, eventually, target, toolbox

from mxfleet.core.values.tool_calls import Status
from mxfleet.tools.ssh.fan_out import MAX_FILE

THREE = ("web1", "web2", "web3")


@pytest.fixture
async def tools(host):
    targets = [*(target(host, name) for name in THREE), target(host, "down", port=free_port())]
    async with toolbox(targets=targets) as box:
        yield box


def wait_for_file(path):
    """A command that runs until the test lets it go, or for a minute."""
    return f"for i in $(seq 1200); do [ -e {path} ] && break; sleep 0.05; done"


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
async def test_output_and_exit_code(tools, line, code, output):
    (result,) = (await tools.ssh(line)).hosts
    assert (result.exit_code, result.output.strip()) == (code, output)
    assert result.status is (Status.FAILED if code else Status.OK)


async def test_a_command_that_is_killed_names_the_signal(tools):
    (result,) = (await tools.ssh("kill -KILL $$")).hosts
    assert (result.status, result.exit_code) == (Status.FAILED, None)
    assert "KILL" in result.why


async def test_a_daemon_holds_up_no_answer_and_survives_printing(tools, host, tmp_path):
    daemon = f"({wait_for_file(tmp_path / 'go')}; echo late; {host.record} alive) &"
    (result,) = (await tools.ssh(f"{daemon} seq 50000; printf started; exit 3")).hosts
    assert result.exit_code == 3 and result.output.endswith("50000\nstarted")
    assert host.ran() == []
    (tmp_path / "go").touch()
    await eventually(host.ran)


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


async def test_an_endless_flood_leaves_room_for_other_commands_and_can_be_cancelled(tools):
    reports = []
    call = context(progress=reports.append)
    flood = asyncio.create_task(tools.ssh("yes", call_context=call))
    await eventually(lambda: reports and reports[-1].hosts[0].output)
    assert (await tools.ssh("echo here")).hosts[0].output == "here"
    call.cancelled.set()
    assert (await flood).status is Status.CANCELLED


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


async def test_hosts_run_together_and_a_failure_hides_nothing(tools, host):
    meet = f"until [ $(grep -ao here {host.folder}/runs | wc -l) = 3 ]; do sleep 0.05; done"
    outcome = await tools.ssh(f"{host.record} here; {meet}", ["web1", "down", "web2", "web3"])
    assert outcome.status is Status.FAILED
    assert [(each.host, each.exit_code) for each in outcome.hosts] == [
        ("web1", 0),
        ("down", None),
        ("web2", 0),
        ("web3", 0),
    ]
    assert "nothing ran" in outcome.hosts[1].why


async def test_no_more_hosts_run_at_once_than_allowed(tools, host):
    await tools.ssh(f"{host.record} 1; sleep 0.3; {host.record} -1", THREE, parallel=2)
    steps = [int(step) for (step,) in host.ran()]
    assert len(steps) == 6
    assert max(sum(steps[:end]) for end in range(6)) <= 2


async def test_going_in_turn_stops_at_a_failure(tools, host):
    outcome = await tools.ssh(str(host.record), ["web1", "down", "web2"], parallel=1)
    assert [each.status for each in outcome.hosts] == [Status.OK, Status.FAILED, Status.SKIPPED]
    assert outcome.status is Status.FAILED
    assert len(host.ran()) == 1


async def test_hosts_wait_their_turn_which_a_stop_takes_away(tools, host, tmp_path):
    reports = []
    call, line = (
        context(progress=reports.append),
        f"{host.record}; {wait_for_file(tmp_path / 'go')}",
    )
    running = asyncio.create_task(tools.ssh(line, THREE, call, parallel=1))
    await eventually(host.ran)
    assert [each.status for each in reports[-1].hosts] == ["running", "waiting", "waiting"]
    call.closing.set()
    (tmp_path / "go").touch()
    assert [each.status for each in (await running).hosts] == ["ok", "skipped", "skipped"]
    assert len(host.ran()) == 1


async def test_nothing_starts_once_cancelled(tools, host):
    call = context()
    call.cancelled.set()
    outcome = await tools.ssh(str(host.record), THREE, call)
    assert outcome.status is Status.CANCELLED
    assert {each.status for each in outcome.hosts} == {Status.SKIPPED}
    assert host.ran() == []


async def test_outputs_that_differ_only_in_what_is_left_out_do_not_look_equal(tools, tmp_path):
    files = []
    line = f"seq 100; mkdir {tmp_path}/once 2>/dev/null; echo $?; seq 100"
    outcome = await tools.ssh(line, THREE, context(attach=files.append), parallel=1)
    first, second, third = (each.output for each in outcome.hosts)
    assert first != second == third
    assert re.findall(r"==> (\w+) <==", files[0].data.decode()) == list(THREE)
