import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit.toolbox import SECRET

from mxfleet.core.text.mask import Mask
from mxfleet.tools.ssh.output import EDGE, Output
from mxfleet.tools.text import MAX_RESULT, Ends, clean, result_text

MASK = Mask([SECRET])
TERMINAL_TEXT = st.lists(
    st.sampled_from(["\x1b", "[", "]", "31m", "\r", "\n", "\a", "é", "😀", "\u202e", "a", SECRET])
).map("".join)


def collect(data, chunk=32768, budget=0, mask=MASK):
    output = Output(budget, mask)
    for start in range(0, len(data), chunk):
        output.add(data[start : start + chunk])
    return output


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("\x1b[38;5;196mred\x1b(B\x1b[m", "red"),
        ("\x1b]0;a title\x07text", "text"),
        ("\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b]never ended\nnext", "\nnext"),
        ("a\r\nb\r\r\n", "a\nb\n"),
        ("10%\r\x1b[K99%\r\x1b[K\nend", "99%\nend"),
        ("a\u202eb\u2066c\x00\x08\x9b\td", "abc\td"),
        ("👩\u200d💻 می\u200cخواهم", "👩\u200d💻 می\u200cخواهم"),
    ],
)
def test_cleaning(raw, shown):
    assert clean(raw) == shown


@given(st.text() | TERMINAL_TEXT)
def test_no_control_character_is_left(text):
    left = result_text(text, MASK, "en")
    assert {each for each in left if unicodedata.category(each) == "Cc"} <= {"\n", "\t"}
    assert "\u202e" not in left


@given(TERMINAL_TEXT, st.integers(1, 9))
def test_output_is_the_same_however_it_arrives(text, chunk):
    whole = collect(text.encode(), chunk).whole(finished=True)
    assert whole == collect(text.encode()).whole(finished=True)
    if "\r" not in text:
        assert whole.text("en") == MASK(clean(text)).rstrip("\n")


@given(st.text("ab\né😀", max_size=400), st.integers(20, 200), st.integers(6, 30))
def test_an_excerpt_keeps_both_ends_within_its_limits(text, size, lines):
    data = text.encode()
    ends = Ends(data).fit(size, lines)
    assert data.startswith(ends.head) and data.endswith(ends.tail)
    assert len(ends.head) + ends.missing + len(ends.tail) == len(data)
    assert len(ends.head + ends.tail) <= size
    assert ends.text("en").count("\n") < lines


@pytest.mark.parametrize("shift", range(0, len(SECRET) + 1, 3))
def test_no_part_of_a_secret_survives_a_cut(shift):
    text = "." * shift + f"{SECRET[:9]}\x1b[1m{SECRET[9:]}{'.' * 30}" * 6000 + "." * shift
    output = collect(text.encode(), budget=shift)
    views = [output.whole(finished=True), output.so_far()]
    shown = [result_text(text, MASK, "en"), *(each.text("en") for each in views)]
    for each in shown:
        head, _, tail = each.split("\n")
        assert set(head + tail) == {".", "•"}


def test_output_that_breaks_off_in_a_secret_hides_its_start():
    assert collect(b"pw hunter2 corr").whole(finished=False).text("en") == "pw •••"
    by_pattern = collect(b"id AKIA12", mask=Mask(patterns=[r"AKIA\d{8}"]))
    assert by_pattern.whole(finished=False).text("en") == "id •••"


def test_progress_hides_the_first_lines_of_a_longer_secret():
    output = collect(b"key:\nline one\n", mask=Mask(["line one\nline two"]))
    assert output.so_far().text("en") == "key:\n•••"


def test_a_long_lived_progress_bar_keeps_its_last_state():
    output = collect(b"start\n" + b"".join(b"\r\x1b[K%d of many" % n for n in range(20001)), 1000)
    assert output.so_far().text("en") == "start\n19999 of many"
    assert output.whole(finished=True).text("en") == "start\n20000 of many"


@pytest.mark.parametrize("chunk", [1, 1000])
@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("10%\b\b\b55%\b\b\b99%\n", "99%"),
        ("[    ] copy\r[##", "[##  ] copy"),
        ("working\r       \rdone\n", "done"),
        ("N\bNA\bA _\bl_\bs", "NA ls"),
        ("at 10%\x1b[3D99%", "at 99%"),
        ("long text\x1b[2K\x1b[1Gok", "ok"),
        ("abcdef\x1b[3G\x1b[K\x1b[2Cx", "ab  x"),
        ("a 1%\nb 1%\n\x1b[2Aa 9%\n\x1b[1Ab\x1b[1B\rb 8%\nend", "b 9%\nb 8%\nend"),
        ("keep\nx\ny\n\x1b[2F\x1b[Jz\n", "keep\nz"),
        ("\b\x1b[99999Aa", "a"),
        (f"{SECRET}\rxx", "xx"),
        (f"{SECRET}\b\bxx", "•••xx"),
        (f"{SECRET}\x1b[3D\x1b[K", "•••"),
        (f"{SECRET} 10%\b\b\b99%", "••• 99%"),
        ("".join(f"{each}\b{each}" for each in SECRET), "•••"),
    ],
)
def test_output_reads_as_on_a_terminal(raw, shown, chunk):
    assert collect(raw.encode(), chunk).whole(finished=True).text("en") == shown


@given(
    st.lists(
        st.sampled_from([*"\b\r\nx", *(f"\x1b[{c}" for c in ["A", "3D", "4G", "K", "1K", "J"])])
    )
)
def test_no_edit_leaves_part_of_a_secret(edits):
    output = collect((SECRET + "".join(edits)).encode())
    for ends in (output.so_far(), output.whole(finished=True), output.whole(finished=False)):
        assert set(ends.text("en")) <= set("•x \n")


def test_a_row_being_redrawn_hides_the_start_of_a_secret():
    output = collect(f"{'.' * 20}\n\x1b[A{SECRET[:9]}".encode())
    assert SECRET[:4] not in output.so_far().text("en") + output.whole(finished=False).text("en")


def test_what_is_kept_is_bounded_and_the_rest_is_counted():
    whole = collect(b"x" * 3_000_000, budget=100_000).whole(finished=True)
    assert len(whole.head + whole.tail) <= 100_000 + 2 * EDGE
    assert len(whole.head) + whole.missing + len(whole.tail) == 3_000_000


def test_a_tools_answer_is_capped():
    text = result_text("start" + "é" * 1_000_000 + "end", MASK, "es")
    assert text.startswith("start") and text.endswith("end") and "bytes omitidos" in text
    assert len(text.encode()) < MAX_RESULT + 100
