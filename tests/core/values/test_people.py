import pytest

from mxfleet.core.policy import rate_limit
from mxfleet.core.text.mask import HIDDEN, Mask
from mxfleet.core.values.people import Access, People


@pytest.mark.parametrize(
    ("name", "user", "covered"),
    [
        ("@ana:x.org", "@ana:x.org", True),
        ("@ana:x.org", "@Ana:x.org", False),
        ("@*:x.org", "@bo:x.org", True),
        ("@*:x.org", "@bo:x.org.evil.com", False),
        ("@*:x.org", "@bo:evil.com:x.org", False),
        ("@*:x.org", "@bo:notx.org", False),
        ("@*:[::1]", "@bo:[::1]", True),
        ("@*:*", "schedule", False),
        ("@*:*", "webhook:alerts", False),
        ("webhook:alerts", "webhook:alerts", True),
    ],
)
def test_who_a_name_covers(name, user, covered):
    assert (user in People((name,))) is covered


def test_blocked_people_and_bots_are_shut_out():
    access = Access(People(("@*:x",)), blocked=People(("@eve:x",)), bots=People(("@*bot:x",)))
    assert [access.admits(u) for u in ("@ana:x", "@eve:x", "@cibot:x")] == [True, False, False]


def verdicts(times, limit):
    pace, found = rate_limit.Pace(), []
    for time in times:
        pace, verdict = rate_limit.count(pace, time, limit)
        found.append(verdict)
    return found


def test_a_flood_gets_one_notice_however_long_it_lasts():
    assert verdicts(range(300), 3) == ["pass"] * 3 + ["warn"] + ["skip"] * 296


def test_a_flood_ends_with_a_pause_and_the_next_gets_its_own_notice():
    assert verdicts([0, 1, 2, 100, 101, 102], 2) == ["pass", "pass", "warn"] * 2


def test_a_backlog_is_no_flood():
    assert set(verdicts(range(0, 3000, 30), 3)) == {"pass"}


def test_secrets_are_masked_as_text_and_as_markdown():
    mask = Mask(["syt_long_secret", "abc"], [r"card=\d+"])
    assert (
        mask("syt_long_secret syt\\_long\\_secret abc card=42") == f"{HIDDEN} {HIDDEN} abc {HIDDEN}"
    )
    assert mask.unfinished("it is syt_lon") == f"it is {HIDDEN}"
