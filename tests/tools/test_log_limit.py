import asyncio
import sys

from kit.person import eventually
from structlog.testing import capture_logs

from mxfleet.core.values.settings import McpServer
from mxfleet.fleet.process.print_capture import LimitedOutput
from mxfleet.tools import log_limit
from mxfleet.tools.mcp.transports import LastError, over_stdio


async def test_a_flood_on_stderr_is_read_cut_and_counted(tmp_path):
    flood = r"import sys; sys.stderr.write('x' * 10**6 + '\n' + 'line\n' * 99_999)"
    server = McpServer("noisy", command=(sys.executable, "-c", flood), folder=tmp_path)
    ended = asyncio.Event()
    with capture_logs() as logs:
        async with over_stdio(server, str, ended.set, LastError()):
            await eventually(lambda: any("lines" in line for line in logs))
    written = [line["text"] for line in logs if line["event"] == "an MCP server wrote"]
    assert written[0] == "x" * log_limit.MAX_LINE
    assert len(written) == log_limit.MAX_LINES
    assert sum(line.get("lines", 0) for line in logs) == 100_000 - len(written)


async def test_prints_are_masked_then_cut_and_go_on_in_the_next_window(monkeypatch):
    monkeypatch.setattr(log_limit, "WINDOW", 1.0)
    monkeypatch.setattr(log_limit, "MAX_LINES", 1)
    output = LimitedOutput(lambda text: text.replace("secret", "######"))
    with capture_logs() as logs:
        for text in ("x" * 997 + "secret", "dropped", "dropped"):
            print(text, file=output)
        await eventually(lambda: logs[1:])
        print("later", file=output)
    assert [line.get("text") or line["lines"] for line in logs] == ["x" * 997 + "###", 2, "later"]
