import subprocess
import sys

import pytest

from mxfleet.fleet.admin import daemon
from mxfleet.fleet.admin.errors import ControlError
from mxfleet.fleet.process.lock import AlreadyRunning, is_locked, launcher_lock

DEAF = """
import pathlib, signal, sys
from mxfleet.fleet.process.lock import launcher_lock, pid_file
signal.signal(signal.SIGTERM, signal.SIG_IGN)
with launcher_lock(data := pathlib.Path(sys.argv[1])), pid_file(data):
    print(flush=True)
    sys.stdin.read()
"""


async def test_a_pid_that_is_stale_or_another_process_s_is_never_signalled(tmp_path, monkeypatch):
    monkeypatch.setattr(daemon, "PID_FILE_TIMEOUT", 0)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        for noted in (str(bystander.pid), "0", "-1", "", "nonsense", "9" * 50):
            (tmp_path / "launcher.pid").write_text(noted)
            for end in (daemon.stop_launcher, daemon.kill_launcher):
                assert await end(tmp_path) == "absent"
                with launcher_lock(tmp_path), pytest.raises(ControlError, match="none was sig"):
                    await end(tmp_path)
    assert bystander.returncode == 0


async def test_a_launcher_that_ignores_sigterm_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(daemon, "STOP_TIMEOUT", 1)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", DEAF, tmp_path], **pipes) as deaf:
        deaf.stdout.readline()
        with pytest.raises(AlreadyRunning, match=f"PID {deaf.pid}"), launcher_lock(tmp_path):
            pass
        assert await daemon.stop_launcher(tmp_path) == "killed"
    assert (deaf.returncode, is_locked(tmp_path)) == (-9, False)
