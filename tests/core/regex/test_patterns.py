import re
import warnings
from dataclasses import replace

import pytest
from hypothesis import example, given, reject, settings
from hypothesis import strategies as st
from kit.values import ANA, command, message, policy

from mxfleet.core.policy import ssh_resolver
from mxfleet.core.regex import patterns
from mxfleet.core.regex.slow_patterns import is_slow
from mxfleet.core.text.mask import WITHHELD, Mask
from mxfleet.core.values import rules
from mxfleet.core.values.rules import When

SLOW = re.compile(r"^(a|aa)+$")
NEARLY = "a" * 80 + "!"

ATOMS = r"a b A ß İ k \x20 \n . \w \W \s \S \d \D [^a] [^b] [a-k] [^\W\d] [\W\d] [[:blank:]]"
PLACES = r"^ $ \A \Z \b \B (?<=a) (?<!\w) {e<=1}"
REGEXES = st.recursive(
    st.sampled_from([*ATOMS.split(), *PLACES.split()]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *("{}{}", "{}{}", "(?:{}|{})", "(?:{})*{}", "(?:{})+?{}", "(?:{}){{1,2}}{}"),
                *("(?i:{}){}", "(?={}){}", "(?!{}){}", "(?>{}){}", "(?P<x>{}){}", "({}){}\\1"),
                "({})?(?(1){}|b)",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=5,
)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    REGEXES,
    st.sampled_from([0, re.I, re.M | re.S, re.A | re.I]),
    st.text("abAkKKßẞiİı1²٣ \n\x1c\u0301_:]", max_size=6),
)
@example("[[:blank:]]", 0, "b]")
@example("(?:ab){e<=1}", 0, "aa")
@example("[^a]|[^b]", 0, "a")
@example("a b # c", re.X, "ab")
def test_a_pattern_means_what_it_does_in_re(source, flags, text):
    try:
        with warnings.catch_warnings(action="ignore"):
            pattern = re.compile(source, flags)
            replaced = patterns.replace(pattern, text, "#")
    except re.error:
        reject()
    found = pattern.search(text)
    assert replaced == pattern.sub(lambda each: "#" if each[0] else "", text)
    assert patterns.search(pattern, text) == (found.groupdict("") if found else None)
    assert patterns.fits(pattern, text) == bool(pattern.fullmatch(text))


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        (When(regex=SLOW), False),
        (When(not_=When(regex=SLOW)), False),
        (When(not_=When(not_=When(regex=SLOW))), False),
        (When(not_=When(any=(When(regex=SLOW), When(prefix="b")))), False),
        (When(any=(When(regex=SLOW), When(prefix="a"))), True),
    ],
)
def test_a_rule_that_depends_on_a_timeout_does_not_hold(when, holds):
    assert (rules.match(when, message(NEARLY), False) is not None) == holds


def test_padding_does_not_get_past_a_not():
    when = When(not_=When(regex=re.compile("prod")))
    assert rules.match(when, message("prod" + "." * 5000), False) is None
    assert rules.match(when, message("test" + "." * 5000), False) == {}


def test_a_timed_out_argument_reaches_no_laxer_command_and_no_shell():
    strict = replace(command("strict", "say {x}"), args={"x": SLOW})
    lax = replace(command("lax", "say {x}"), args={"x": re.compile(".*")})
    for commands in ([strict], [lax, strict]):
        allowed = policy(*commands, shell=command("", ""))
        refusal = ssh_resolver.resolve(
            allowed, {"target": "web1", "command": f"say {NEARLY}"}, ANA, "en"
        )
        assert "took too long" in refusal.why


def test_text_that_could_not_be_masked_is_withheld():
    mask = Mask(patterns=[SLOW.pattern])
    assert mask(NEARLY) == mask.unfinished(NEARLY) == WITHHELD


@pytest.mark.parametrize("source", [r"^deploy (\w+\s?)+$", "(a+)+b", "x(a|aa)+$", "(?:.*|b)*c"])
def test_slow_patterns_are_recognised(source):
    assert is_slow(re.compile(source))


@pytest.mark.parametrize(
    "source", [r"\bINC-\d+", r"\w+(\.\w+)*", r"(?s)BEGIN.*?(END|\Z)", r"\S+@\S+"]
)
def test_ordinary_patterns_are_not_called_slow(source):
    assert not is_slow(re.compile(source))
