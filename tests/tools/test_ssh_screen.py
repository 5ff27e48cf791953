import pytest

from mxfleet.core.text.mask import Mask
from mxfleet.tools.ssh.screen import Stream

SECRET = "alpha-one\nbravo-two\ncharlie-three"


def drawn(text, mask, size):
    rows, data = [], text.encode()
    stream = Stream(rows, mask)
    gone = "".join(stream.feed(data[at : at + size]) for at in range(0, len(data), size))
    return mask(gone + "\n".join([*rows, stream.rest(finished=True)]))


@pytest.mark.parametrize("size", [1, 4096])
@pytest.mark.parametrize("mask", [Mask([SECRET]), Mask(patterns=["(?s)alpha.*three"])])
@pytest.mark.parametrize(
    "edit", ["\bX", "\rX", "\x1b[2K", "\x1b[AX", "\n\x1b[2A\x1b[K", "\n\x1b[2F\x1b[J"]
)
def test_an_edit_inside_a_secret_of_several_lines_exposes_none_of_it(edit, mask, size):
    shown = drawn(f"before\n{SECRET}{edit}", mask, size)
    assert shown.startswith("before\n•••")
    assert not any(part in shown for part in ("lpha", "ravo", "harlie"))


def test_the_cursor_still_finds_the_row_above_such_a_secret():
    shown = drawn(f"first\nwait\n{SECRET}\nlast\n\x1b[5Adone", Mask([SECRET]), 4096)
    assert shown.split() == ["first", "done", "•••", "last"]
