"""Thresholds, the arguments of `!graph`, and which series a chart keeps."""

from math import inf, nan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.core.graphs.chart import chart, ranked
from mxfleet.core.graphs.promql import Threshold, duration_and_query, threshold_of
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.graph import Series, Window
from mxfleet.core.values.incident import Member


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("disk > 0.9", ("disk", ">", 0.9)),
        ("up==0", ("up", "==", 0)),
        ("((a / b <= -1e+09))", ("a / b", "<=", -1e9)),
        ("5 < a", ("a", ">", 5)),
        ('a{b!="> 1) or"} > 2 # or > 3', ('a{b!="> 1) or"}', ">", 2)),
        ("(a > 1 or b) * (c) > 2", ("(a > 1 or b) * (c)", ">", 2)),
    ],
)
def test_a_last_comparison_with_a_number_is_a_threshold(query, expected):
    assert threshold_of(query) == Threshold(*expected)


@pytest.mark.parametrize(
    "query",
    [
        *("a", "a > b", "a > 1 and b", "b UNLESS a > 1", "a > bool 1", "a > 1 < 5", "sum(a > 1)"),
        *("a > 2 * 3", "a > 010", "a > 1e999", "a > 5m", "(a > 1) * (b)", "(a > 1", "> 1", ""),
    ],
)
def test_any_other_query_is_left_alone(query):
    assert threshold_of(query) is None


@given(st.text("ab1 .()[]{}<>=!#\"'`\\\n-emh"))
def test_any_text_is_read_without_inventing_any(text):
    assert duration_and_query(text)[1] in text
    assert not (found := threshold_of(text)) or found.expression in text


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", (None, "")),
        ("1H30m", (5400, "")),
        ("30 min up", (1800, "up")),
        ("5 * up", (None, "5 * up")),
        ('2d "up{a="b"}"', (172800, 'up{a="b"}')),
        ("5m `a * b`", (300, "a * b")),
        ("`5m up`", (300, "up")),
        ("```promql\nup\n```", (None, "up")),
    ],
)
def test_the_duration_and_the_query_are_each_optional(typed, expected):
    assert duration_and_query(typed) == expected


def test_a_chart_keeps_the_alert_s_series_then_those_over_the_threshold_then_outliers():
    values = dict.fromkeys(range(200), 0.8) | {50: 0.95, 60: 0.1, 70: nan, 80: inf}
    series = [Series({"__name__": "d", "n": str(n)}, [(0, v)]) for n, v in values.items()]
    order = ranked(series, [Member({"alertname": "A", "n": "150"}, 0)], threshold_of("d > 0.9"))
    drawn = chart("d", Window(0, 1, 1), order, Mask(), "en")
    first = [(each.name, each.own) for each in drawn.lines[:3]]
    assert first == [("n=150", True), ("n=50", False), ("n=60", False)]
    assert drawn.notes == ("194 of 200 series left out",)


def test_a_chart_has_no_secret_even_where_a_text_is_cut():
    text = "x" * 290 + "swordfish-swordfish"
    series = [(Series({"a": text}, [(0, nan)]), False)]
    drawn = chart(text, Window(0, 1, 1), series, Mask(["swordfish-swordfish"]), "en")
    assert "sword" not in repr(drawn) and drawn.empty == "No data"
