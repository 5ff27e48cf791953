import re

import pytest

from mxfleet.core.regex import patterns
from mxfleet.core.text.mask import HIDDEN, WITHHELD, Mask
from mxfleet.fleet.process import regex_budget

SLOW, NEARLY = r"^(a|aa)+$", "a" * 80 + "!"


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    thread_time = monotonic

    def use_up(self, timeout):
        self.now += timeout
        raise patterns.TooSlow


@pytest.fixture
def logged(monkeypatch):
    lines, mask = [], Mask(patterns=[SLOW])

    class Log:
        def warning(self, event, pattern):
            lines.append((pattern, mask(NEARLY)))

    monkeypatch.setattr(regex_budget, "log", Log())
    monkeypatch.setattr(patterns, "_limiter", regex_budget.RegexBudget())
    return lines


def test_timeouts_do_not_add_up_and_credit_comes_back(monkeypatch):
    monkeypatch.setattr(regex_budget, "time", clock := Clock())
    budget = regex_budget.RegexBudget()
    for number in range(2000):
        with pytest.raises(patterns.TooSlow):
            budget.run(f"pattern {number % 20}", 0, clock.use_up)
    assert clock.now < 1.5
    assert budget.run("another", 0, float) >= regex_budget.MIN_SHARED
    clock.now += 60
    assert budget.run("pattern 0", 0, float) >= patterns.LIMIT


def test_a_slow_pattern_is_logged_once_even_through_its_own_mask(logged):
    mask = Mask(patterns=[SLOW])
    assert {mask(NEARLY) for _ in range(50)} == {WITHHELD}
    assert logged == [(SLOW, WITHHELD)]
    assert patterns.fits(re.compile(SLOW), "aaa")


def test_an_ordinary_mask_gets_through_a_large_output(logged):
    line = "GET /health 200 from 10.0.0.1 token="
    masked = Mask(patterns=[r"\b\w+-secret\b"])(f"{line}top-secret\n" * 20_000)
    assert masked == f"{line}{HIDDEN}\n" * 20_000 and not logged
