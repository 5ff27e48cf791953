import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.core.text.host_ranges import fold


def unfold(text):
    """Read a folded list as a person would."""
    names = []
    for item in re.findall(r'"(?:\\.|[^"\\])*"|[^\s,]+', text):
        if item.startswith('"') or "–" not in item:
            names.append(json.loads(item) if item.startswith('"') else item)
            continue
        first, last = (re.split("([0-9]+)", end) for end in item.split("–"))
        (at,) = (n for n, pair in enumerate(zip(first, last, strict=True)) if len(set(pair)) > 1)
        for number in range(int(first[at]), int(last[at]) + 1):
            names.append(
                "".join([*first[:at], str(number).zfill(len(first[at])), *first[at + 1 :]])
            )
    return names


@pytest.mark.parametrize(
    ("names", "folded"),
    [
        ([f"web{n:02}" for n in range(1, 25)], "web01–web24"),
        (["web8", "web9", "web10", "web11", "db1"], "web8–web11, db1"),
        (["web1", "web2", "web3"], "web1, web2, web3"),
        (["a4", "a3", "a2", "a1"], "a4, a3, a2, a1"),
        (["a1", "a2", "a3", "a4", "a6"], "a1–a4, a6"),
        ([f"n{n}.eu1" for n in range(5)], "n0.eu1–n4.eu1"),
        (["r1n1", "r1n2", "r2n2", "r3n2"], "r1n1, r1n2, r2n2, r3n2"),
        (["a1–a9"], '"a1–a9"'),
        ([], ""),
    ],
)
def test_consecutive_names_fold(names, folded):
    assert fold(names) == folded


series = st.builds(
    lambda shape, start, count, width: [
        shape.format(str(n).zfill(width)) for n in range(start, start + count)
    ],
    st.sampled_from(["web{}", "{}", "r1n{}", "r{}n5", "10.0.{}.1", "a-{}.eu", "a,{}", "a–{}"]),
    st.sampled_from([0, 1, 5, 8, 97]),
    st.integers(1, 7),
    st.integers(0, 3),
)
odd = st.lists(st.text('ab019٣-–, "\\', min_size=1, max_size=4), max_size=2)


@given(st.lists(series | odd, max_size=6))
def test_unfolding_gives_the_same_list(parts):
    names = [name for part in parts for name in part]
    assert unfold(fold(names)) == names
