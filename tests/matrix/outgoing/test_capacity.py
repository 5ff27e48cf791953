"""The estimate of how many messages the homeserver can take."""

from mxfleet.matrix.outgoing.pace import Pace


def test_it_assumes_the_default_limit_until_it_knows_better():
    pace = Pace()
    assert pace.capacity(0, 20) == 14
    for _ in range(10):
        pace.accepted(0)
    assert pace.capacity(0, 20) == 4
    pace.refused(0, 1)
    assert pace.capacity(0, 20) == 20
