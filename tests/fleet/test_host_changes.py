"""What a reload says about hosts and tags."""

from mxfleet.core.values.settings import Target
from mxfleet.fleet.supervision.host_changes import describe


def targets(*names, host="", **fields):
    return {name: Target(name, host or name, "deploy", **fields) for name in names}


def test_hosts_addresses_and_tags_are_described():
    old = targets("web1", "db1", tags=("web",)) | targets("old")
    new = targets(*(f"web{n}" for n in range(1, 9)), tags=("WEB",))
    new |= targets("db1", host="::1", jump="web1")
    assert list(describe(old, new)) == [
        "hosts added: web2–web8",
        "hosts removed: old",
        "address changed: db1, from deploy@db1:22 to deploy@[::1]:22 through web1",
        "tag web gained web2–web8; lost db1",
    ]
    assert list(describe(new, dict(reversed(new.items())))) == []


def test_long_lists_are_bounded():
    names = [f"h{2 * n}" for n in range(1000)]
    new = {name: Target(name, "moved", "deploy", tags=(f"t{name}",)) for name in names}
    lines = list(describe(targets(*names), new))
    assert len(lines) == 22 and max(map(len, lines)) < 120
    assert lines[0].endswith("h14 and 992 more") and lines[-1].endswith("and 972 more")
