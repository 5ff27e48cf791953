"""The duration and the reason of `!silence`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.core.incidents.silences import read_arguments


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("2h a leak", (7200, "a leak")),
        ("2 H, a leak", (7200, "a leak")),
        ("1h30m a leak", (5400, "a leak")),
        ("1 hour 30 min a leak", (5400, "a leak")),
        ("1.5h 3 days of backups", (5400, "3 days of backups")),
        ("1d 500 errors", (86400, "500 errors")),
        ("2 días fuga", (172800, "fuga")),
        *((each, None) for each in ("", "2h", "1h 30m", "2 leak", "0m x", "-1h x", "1h30 x")),
    ],
)
def test_durations_are_read_as_people_type_them(typed, read):
    assert read_arguments(typed) == read


@given(st.text("0123456789 .hmdx٣\n"))
def test_any_text_gives_a_duration_and_a_reason_or_nothing(typed):
    if read := read_arguments(typed):
        assert read[0] >= 1 and read[1] and typed.rstrip().endswith(read[1])
