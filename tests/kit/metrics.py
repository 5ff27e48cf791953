"""A real Prometheus on loopback that holds the last hour of `disk`, for 200 hosts.

Each host is at 0.5, except that web7 is at 0.95 and web9 at 0.1.
"""

import subprocess
import time
import urllib.request
from contextlib import suppress

import pytest

from kit.programs import free_port, need


@pytest.fixture(scope="session")
def disk_metrics(tmp_path_factory):
    """The server's URL."""
    folder, now = tmp_path_factory.mktemp("prometheus"), int(time.time())
    values = {f"web{n}": 0.5 for n in range(200)} | {"web7": 0.95, "web9": 0.1}
    samples = [
        f'disk{{instance="{host}"}} {value} {at}\n'
        for host, value in values.items()
        for at in range(now - 3600, now + 1800, 120)
    ]
    samples += [f'wide{{n="{n}"}} {n} {at}\n' for n in range(1100) for at in (now - 60, now + 200)]
    (folder / "samples").write_text("".join(samples) + "# EOF\n")
    (folder / "config.yml").write_text("{}")
    backfill = [need("promtool"), "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
    subprocess.run(backfill, cwd=folder, check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=config.yml", "--storage.tsdb.path=data"]
    command = [need("prometheus"), *flags, f"--web.listen-address={address}"]
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(400):
            with suppress(OSError), direct.open(f"http://{address}/-/ready", timeout=5):
                break
            time.sleep(0.1)
        yield f"http://{address}"
    finally:
        process.kill()
        process.wait()
