"""A real Ollama with a small real model, as .ci/ollama sets them up."""

import os
import socket
import subprocess
import time
from pathlib import Path

import pytest

from kit.programs import free_port, missing

MODEL = "smollm2"


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """The server's URL."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mxfleet-tests"
    if not (cache / "models" / "made-from").exists():
        missing("Ollama and its model are not set up: run .ci/ollama")
    home, port = tmp_path_factory.mktemp("ollama"), free_port()
    settings = {
        "HOME": str(home),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(cache / "models"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": "2048",
    }
    with (home / "log").open("w") as log:
        command = [cache / "ollama" / "bin" / "ollama", "serve"]
        server = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
    try:
        while True:
            assert server.poll() is None, (home / "log").read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()
