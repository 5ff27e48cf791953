"""`bootstrap.py EXTRA MODULE ARGUMENTS...` runs a module in the clone's own virtual environment.

The stamp is there only while the environment is whole, so an interrupted set-up is begun afresh.
"""

import fcntl
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import venv
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LOCK = ROOT / "requirements.lock"
VENV = ROOT / ".venv-cmd"  # Not .venv, which may be a developer's own.
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "installed"
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

NO_PIP = f"""This Python has neither pip nor ensurepip. On Debian and Ubuntu:
  sudo apt install python{VERSION}-venv
Elsewhere, install pip or uv. Then run this again."""

NO_COMPILER = f"""python-olm, which does the encryption, has no wheel for Python {VERSION} on \
{sys.platform}.
On Linux, install Python 3.12 (such as with `uv python install 3.12`). Or install what builds it:
  Debian, Ubuntu:  sudo apt install build-essential cmake python3-dev
  macOS:           xcode-select --install; brew install cmake
Then run this again."""


def main(extra: str, module: str, *arguments: str) -> None:
    if extra not in installed():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with (ROOT / "cmd" / "bootstrap.sh").open() as turn:  # One set-up at a time.
                fcntl.flock(turn, fcntl.LOCK_EX)
                if extra not in installed():
                    set_up(extra)
        except KeyboardInterrupt:
            say("Interrupted. Run this again to finish the set-up.")
            sys.exit(130)
        except OSError as error:
            sys.exit(f"Cannot set up {VENV}: {error}")
    # -P keeps the current folder off the path, where it could shadow a module.
    os.execv(PYTHON, [str(PYTHON), "-P", "-m", module, *arguments])


def fingerprint() -> str:
    """The path counts, since an environment does not survive a move."""
    sources = (ROOT / "pyproject.toml").read_bytes() + LOCK.read_bytes()
    return hashlib.sha256(sources + os.fsencode(ROOT) + VERSION.encode()).hexdigest()


def installed() -> list[str]:
    """The extras that are installed and up to date."""
    stamped = STAMP.read_text().split() if STAMP.exists() and PYTHON.exists() else []
    return stamped[1:] if stamped[:1] == [fingerprint()] else []


def set_up(extra: str) -> None:
    began, extras, current = time.monotonic(), installed(), fingerprint()
    builds_olm = sys.platform != "linux" or sys.version_info >= (3, 13)
    if builds_olm and not all(map(shutil.which, ("cmake", "c++", "make"))):
        sys.exit(NO_COMPILER)
    say(f"Installing mxfleet[{extra}] in {VENV} with Python {VERSION}. This is done once.")
    if builds_olm:
        say("python-olm has no wheel for this Python. Building it takes about two minutes.")
    STAMP.unlink(missing_ok=True)
    if not extras:
        venv.create(VENV, clear=True, symlinks=True)
    wanted = ["--quiet", "--constraint", LOCK.name, "--editable", f".[{extra}]"]
    if not install_with_uv(wanted):
        say("uv could not do it. Trying pip, which is slower.")
        if not succeeds(*pip(), "install", *wanted):
            hint = NO_COMPILER if builds_olm else "Mend that, then run this again."
            sys.exit(f"The installation failed, for the reason above.\n{hint}")
    STAMP.write_text(" ".join([current, *extras, extra]))
    say(f"Installed in {time.monotonic() - began:.0f} s.")


def install_with_uv(wanted: list[str]) -> bool:
    uv = shutil.which("uv") or str(VENV / "bin" / "uv")
    if not Path(uv).exists():
        say("Fetching uv, a fast installer.")
        if not succeeds(*pip(), "install", "--quiet", "uv"):
            return False
    return succeeds(uv, "pip", "install", "--python", str(PYTHON), *wanted, settings=mirror())


def pip() -> list[str]:
    """A pip that installs into the environment. Python's own is quicker than making another."""
    with suppress(PackageNotFoundError):
        if int(version("pip").partition(".")[0]) >= 23:
            return [sys.executable, "-m", "pip", "--python", str(PYTHON)]
    if not succeeds(str(PYTHON), "-m", "ensurepip", quiet=True):
        sys.exit(NO_PIP)
    return [str(PYTHON), "-m", "pip"]


def mirror() -> dict[str, str]:
    """uv does not read pip's settings, and a mirror may be the only way out of this network."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    settings = subprocess.run(command, capture_output=True, text=True).stdout
    index = os.environ.get("PIP_INDEX_URL")
    if not index and (found := re.search(r"\.index-url='(.+)'", settings)):
        index = found[1]
    return {"UV_DEFAULT_INDEX": index} if index else {}


def succeeds(*command: str, quiet: bool = False, settings: dict[str, str] | None = None) -> bool:
    defaults = {
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # Without it, CMake 4 refuses to build libolm.
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_ROOT_USER_ACTION": "ignore",
    }
    # Standard input and output belong to the command that is run afterwards.
    output = subprocess.DEVNULL if quiet else sys.stderr
    env = defaults | (settings or {}) | os.environ
    return not subprocess.call(
        command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
    )


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
