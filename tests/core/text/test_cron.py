from contextlib import suppress
from datetime import datetime
from itertools import islice

import pytest
from cronsim import CronSim, CronSimError
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.core.planning.schedules import tick
from mxfleet.core.text.cron import standard
from mxfleet.core.values.agent import Schedule


def times(cron):
    return list(islice(CronSim(cron, datetime(2030, 1, 1)), 20))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("@Daily", "0 0 * * *"),
        ("@weekly", "0 0 * * SUN"),
        ("0 9 * * SAT-SUN", "0 9 * * 6,0"),
        ("0 9 * * mon-sun", "0 9 * * *"),
        ("0 9 * * 7-2", "0 9 * * 0-2"),
        ("0 9 * * Friday-Tues/2", "0 9 * * 5,0,2"),
        ("0 22-2,12 * * *", "0 0,1,2,12,22,23 * * *"),
        ("0 0 30-2 November-FEB ?", "0 0 30,31,1,2 11,12,1,2 *"),
        ("0 0 9 ? * MON#2", "0 0 9 * * 1#2"),
    ],
)
def test_common_spellings(written, meant):
    assert times(standard(written)) == times(meant)
    first, second = (tick([Schedule(c, "UTC", "!r", ())], {}, 1e9) for c in (written, meant))
    assert first.next_due == second.next_due


@pytest.mark.parametrize(
    "cron", ["@reboot", "0 25-2 * * *", "0 9 * * 8-1", "0 9 * * MONK", "0 9 * * ? *", "0 0 9 ? * 2"]
)
def test_what_is_wrong_or_ambiguous_is_refused(cron):
    with pytest.raises((CronSimError, ValueError)):
        times(standard(cron))


terms = st.sampled_from(["*", "*/2", "1-5", "5-7", "0", "7", "L", "5L", "MON-FRI", "may", "1,3/2"])


@given(terms, terms, terms)
def test_what_cronsim_reads_keeps_its_meaning(day, month, weekday):
    cron, before = f"0 9 {day} {month} {weekday}", None
    with suppress(CronSimError):
        before = times(cron)
    assert before is None or times(standard(cron)) == before
