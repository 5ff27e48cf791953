"""A relay before the homeserver that notes when each event goes down and each message comes up.

It is a process of its own, so that the benchmark's other work does not delay its notes.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.parse import unquote

EVENT = re.compile(rb'"event_id":"(\$[\w-]+)"')
SEND = re.compile(rb"PUT /_matrix/client/v3/rooms/([^/]+)/send/")


@contextmanager
def open_tap(port, notes):
    """Yields its URL. `notes` is the file that `delays` reads."""
    command = [sys.executable, __file__, str(port), notes]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def delays(notes, room, events):
    """For each event, the seconds from its first delivery to the next message sent to the room."""
    seen = [json.loads(line) for line in notes.read_text().splitlines()]
    delivered = {name: at for at, name in reversed(seen)}
    sent = [at for at, name in seen if name == room]
    return [min(at for at in sent if at > delivered[e]) - delivered[e] for e in events]


async def _relay(port, notes):
    async def pump(reader, writer, pattern):
        with suppress(ConnectionError):
            while data := await reader.read(2**20):
                now = time.monotonic()
                writer.write(data)
                for name in pattern.findall(data):
                    print(json.dumps([now, unquote(name)]), file=notes, flush=True)
        writer.close()

    async def connected(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            pump(from_client, to_server, SEND), pump(from_server, to_client, EVENT)
        )

    server = await asyncio.start_server(connected, "127.0.0.1", 0)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    with open(sys.argv[2], "w") as file:  # noqa: PTH123
        asyncio.run(_relay(int(sys.argv[1]), file))
