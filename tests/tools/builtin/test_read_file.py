import os
from pathlib import Path

import pytest
from kit.toolbox import SECRET, toolbox

from mxfleet.core.values.settings import ToolSettings
from mxfleet.core.values.tool_calls import Status
from mxfleet.tools.builtin import read_file
from mxfleet.tools.text import MAX_RESULT


@pytest.fixture
async def read(tmp_path):
    texts = {
        "docs/runbooks/disk.md": f"\ufeffrotate {SECRET}",
        "docs/runbooks/.env": "private",
        "docs/runbooks/data/state": "private",
        "docs/runbooks-old/a.md": "outside",
        "notes/todo.md": "todo",
        "motd": "welcome",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    runbooks = tmp_path / "docs/runbooks"
    (runbooks / "out").symlink_to(tmp_path / "docs/runbooks-old")
    (runbooks / "soft").symlink_to(".env")
    (runbooks / "hard").hardlink_to(runbooks / ".env")
    (runbooks / "loop").symlink_to("loop")
    (runbooks / "trick").symlink_to("loop/../out/a.md")
    (runbooks / "binary").write_bytes(b"\x7fELF\0")
    os.mkfifo(runbooks / "fifo")
    paths = (runbooks, tmp_path / "notes", tmp_path / "motd", Path(os.devnull))
    private = [runbooks / ".env", runbooks / "data"]
    async with toolbox(ToolSettings("read_file", paths=paths), private=private) as tools:
        yield lambda path: tools.call("read_file", path=str(path))


async def test_the_ways_to_name_a_file(read, tmp_path):
    for path in ["disk.md", "./runbooks/disk.md", "docs/runbooks/disk.md"]:
        assert (await read(path)).text == "rotate •••"
    assert (await read("todo.md")).text == (await read(tmp_path / "notes/todo.md")).text == "todo"
    assert (await read("motd")).text == "welcome"
    assert (await read("notes")).text == "todo.md"


@pytest.mark.parametrize(
    "path",
    ["../runbooks-old/a.md", "../absent", "out/a.md", ".env", "soft", "hard", "data", "data/state"],
)
async def test_what_is_outside_or_private_is_refused(read, tmp_path, path):
    for spelling in (path, tmp_path / "docs/runbooks" / path):
        outcome = await read(spelling)
        assert (outcome.status, outcome.text) == (Status.REFUSED, "")


@pytest.mark.parametrize(
    "path", ["absent", "disk.md/x", "fifo", os.devnull, "binary", "loop", "a\0b", "n" * 4000]
)
async def test_what_is_no_text_file_fails(read, path):
    outcome = await read(path)
    assert outcome.status is Status.FAILED and outcome.why


async def test_a_loop_of_links_is_no_way_out(read):
    outcome = await read("trick")
    assert outcome.status is not Status.OK and not outcome.text


async def test_a_folder_that_becomes_a_link_after_the_check_is_not_followed(
    read, tmp_path, monkeypatch
):
    def swap(self, path):
        (tmp_path / "notes").rename(tmp_path / "moved")
        (tmp_path / "notes").symlink_to(tmp_path / "moved")
        return False

    monkeypatch.setattr(read_file, "is_private", swap)
    assert (await read("todo.md")).status is Status.FAILED


async def test_a_huge_file_gives_its_ends(read, tmp_path):
    with (tmp_path / "notes/huge.log").open("wb") as file:
        file.write(b"first\n" + b"line\n" * 100_000)
        file.seek(2**32)
        file.write(b"line\n" * 100_000 + b"last")
    text = (await read("huge.log")).text
    assert text.startswith("first\n") and text.endswith("\nlast") and "left out" in text
    assert len(text) < MAX_RESULT + 100
