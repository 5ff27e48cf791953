import pytest

from mxfleet.core.text import guesses

HOSTS = [*(f"web{n:02}" for n in range(1, 25)), "web", "db-eu", "cachea", "10.0.0.5", "x1", "x01"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((typed, "web01") for typed in ("web1", "WEB-1", "wbe01", "root@web1.example.org")),
        ("web18:9100", "web18"),
        ("10.0.0.5:22", "10.0.0.5"),
        *((typed, None) for typed in ("web25", "web81", "db-us", "db-ue", "cacheb", "10.0.0.6")),
        *((typed, None) for typed in ("dev01", "web01.eu", "x001", "")),
    ],
)
def test_a_guess_is_never_another_host(typed, meant):
    assert guesses.host(typed, HOSTS) == meant


@pytest.mark.parametrize(
    ("typed", "meant"), [("ngnix", "nginx"), ("start", None), ("php7.4", None), ("unlock", None)]
)
def test_a_guess_is_never_another_choice(typed, meant):
    assert guesses.name(typed, ["nginx", "restart", "php8.4", "lock"]) == meant


def test_a_guess_is_never_another_command():
    known = ["systemctl restart {unit}", "kill -9 {pid}"]
    assert guesses.line("systemctl restrt nginx", known) == known[0]
    assert guesses.line("systemctl start nginx", known) is None
    assert guesses.line("kill -1 7", known) is None
