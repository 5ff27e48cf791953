import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.core.regex import patterns


def matches(pattern, text):
    return patterns.occurs(patterns.for_schema(pattern), text)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\p{L}+$", "Zoë東", "Zoë\n"),
        (r"^[\p{Lu}\d_-]+$", "É-7_", "É٣"),
        (r"^[^\p{L}\s]\P{N}$", "1a", " a"),
        (r"^\p{Script=Greek}{2}$", "αβ", "ab"),
        (r"^(?<a>\w)\k<a>$", "aa", "éé"),
        (r"^\u{1F600}\uD83D\uDE00\cJ$", "😀😀\n", "😀😀"),
        (r"^\p{L}[^]$", "a\n", "a"),
        (r"^\p{L}(?:[]|b)$", "ab", "a]"),
        (r"^[\w-.]+$", "a-.", "a/"),
        (r"^[\p{L}[&&~~]+$", "a[&~", "]"),
        (r"^\p{L}{e<=1}.$", "a{e<=1}x", "ab"),
        (r"(?<=\p{L}+)\b1", "é1", "a1"),
    ],
)
def test_a_pattern_means_what_ecma_262_says(pattern, good, bad):
    assert matches(pattern, good) and not matches(pattern, bad)


def test_it_runs_under_the_time_limit(monkeypatch):
    monkeypatch.setattr(patterns, "_limiter", patterns.Limiter())
    with pytest.raises(patterns.TooSlow):
        matches(r"^(\p{L}|aa)+$", "a" * 200 + "!")


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(st.lists(st.sampled_from([*"\\[]^-(){}?*|a1,pukc<>", r"\p{L}", r"\u{110000}"])).map("".join))
def test_any_pattern_is_compiled_or_refused(pattern):
    try:
        compiled = patterns.for_schema(pattern)
    except re.error:
        return
    assert patterns.occurs(compiled, "a1") in (True, False)
