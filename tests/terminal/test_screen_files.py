from mxfleet.core.values.messages import Conversation, File
from mxfleet.terminal.screen import Screen


async def test_text_is_printed_and_any_other_file_is_saved(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    screen, to = Screen(colour=False), Conversation("terminal")
    await screen.send_file(to, File("a.log", "text/plain", b"line"), "a")
    await screen.send_file(to, File("../b.png", "image/png", b"\x89PNG"), "b")
    (saved,) = tmp_path.glob("*/b.png")
    printed = capsys.readouterr()
    assert (printed.out, saved.read_bytes()) == ("line\n", b"\x89PNG")
    assert str(saved) in printed.err
