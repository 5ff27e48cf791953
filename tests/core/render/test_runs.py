from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mxfleet.core.render import host_groups, results
from mxfleet.core.render.rollouts import report_file
from mxfleet.core.values.messages import Post
from mxfleet.core.values.rollout import Rollout, RolloutStep
from mxfleet.core.values.tool_calls import Host, HostResult, Job, Outcome, Status
from mxfleet.matrix.outgoing.split import split

STEPS = Rollout((RolloutStep("push {host}"),))


def ok(name, output=""):
    return HostResult(name, Status.OK, 0, output)


def run(status, hosts, *, rollout=STEPS, left_out=(), **more):
    targets = tuple(Host(each.host, f"me@10.0.{n}.1:22") for n, each in enumerate(hosts))
    job = Job("ssh", "deploy v2", hosts=targets, rollout=rollout, left_out=left_out)
    return job, Outcome(status, hosts=tuple(hosts), **more)


def shown(*args, **more):
    return results.describe(*run(*args, **more), "en")


def test_a_running_rollout_has_a_row_for_each_host_and_says_how_to_stop():
    hosts = [
        ok("web1", "Done"),
        HostResult("web2", Status.RUNNING, why="step 2 of 4", output="Done"),
        HostResult("web3", Status.WAITING),
        HostResult("web4", Status.WAITING),
    ]
    assert shown(Status.RUNNING, hosts, code="abc") == (
        "⏳ **Running** · 1 of 4 hosts ended\n`deploy v2`\nTo stop it: `!stop abc`\n\n"
        "✅ **exit 0** · web1\n⏳ **Running** · web2 · step 2 of 4\n"
        "▫️ **Waiting** · web3\n▫️ **Waiting** · web4"
    )
    stopping = shown(Status.RUNNING, hosts, code="abc", why="Bo stopped it.")
    assert "Bo stopped it." in stopping and "!stop" not in stopping and "Halted" not in stopping


def test_a_halted_rollout_puts_the_failure_first_and_says_how_to_resume():
    hosts = [
        ok("web1"),
        HostResult("web2", Status.ROLLED_BACK, why="Step 1: `push web2`", output="disk full"),
        HostResult("web3", Status.SKIPPED),
    ]
    more = {"code": "abc", "why": "web2 did not succeed."}
    assert shown(Status.HALTED, hosts, **more) == (
        "❌ **Halted** · 1 of 3 hosts succeeded\n`deploy v2`\nweb2 did not succeed.\n"
        "To resume: `!resume abc`\n\n"
        "↩️ **Rolled back** · web2\nStep 1: `push web2`\n```\ndisk full\n```\n"
        "✅ **exit 0** · web1\n▫️ **Not run** · web3"
    )
    assert report_file(*run(Status.HALTED, hosts, **more), {}, "en") is None


def test_only_a_rollout_that_succeeded_is_done():
    hosts = [ok("web1"), HostResult("web2", Status.OK)]
    assert shown(Status.OK, hosts).startswith("✅ **Done**")
    assert "Done" not in shown(Status.OK, hosts, rollout=None)
    hosts.append(HostResult("web3", Status.FAILED))
    assert shown(Status.OK, hosts, code="abc").startswith("⚠️ **Done** · 2 of 3")
    plain = shown(Status.FAILED, hosts, rollout=None, code="abc")
    assert "Done" not in plain and "`!resume abc`" in plain


def test_hosts_that_a_resume_left_out_are_named():
    assert "ended there: web2" in shown(Status.OK, [ok("web3")], left_out=("web2",))
    many = tuple(f"db{n}" for n in range(0, 600, 2))
    file = report_file(*run(Status.OK, [ok("web3")], left_out=many), {}, "en")
    assert b"db598" in file.data


def test_the_same_result_everywhere_is_said_once():
    hosts = [ok(f"web{n:04}", "up") for n in range(1000)]
    text = shown(Status.OK, hosts, rollout=None)
    assert text == "✅ **exit 0** · 1000 hosts: web0000–web0999\n`deploy v2`\n```\nup\n```"


def test_a_thousand_failures_are_grouped_by_their_reason():
    hosts = [
        HostResult(f"web{n}", Status.FAILED, why=f"No route to web{n} (10.0.{n}.1:22).")
        for n in range(999)
    ]
    hosts.append(HostResult("db", Status.UNKNOWN, why="I was interrupted."))
    text = shown(Status.UNKNOWN, hosts, rollout=None)
    assert "999 hosts: web0–web998\nNo route to {host} ({address})." in text
    assert text.index("I was interrupted.") < text.index("No route")
    file = report_file(*run(Status.UNKNOWN, hosts, rollout=None), {}, "en")
    assert b"==> web998 <== Failed\nNo route to web998 (10.0.998.1:22)." in file.data


def test_short_outputs_share_a_block_and_a_model_gets_them_all():
    hosts = [ok(f"web{n}", f"load {n}.5") for n in range(100)]
    assert "web0: load 0.5\nweb1: load 1.5\n" in shown(Status.OK, hosts, rollout=None)
    told = results.for_model(*run(Status.OK, hosts, rollout=None), "en")
    assert all(f"web{n}\n```\nload {n}.5\n" in told for n in range(100))


def test_a_long_output_keeps_its_start_and_its_end():
    output = "\n".join(map(str, range(1, 51)))
    text = shown(Status.OK, [ok("a", output), ok("b", output)], rollout=None)
    assert "```\n1\n2\n" in text and "\n…\n" in text and "\n49\n50\n```" in text


def test_long_outputs_share_a_models_limit():
    hosts = [ok(f"web{n}", f"first{n} {'x' * 3000} last{n}") for n in range(100)]
    told = results.for_model(*run(Status.OK, hosts, rollout=None), "en")
    assert len(told) < 40_000 and all(
        f"first{n} " in told and f"last{n}\n" in told for n in (0, 99)
    )


def test_the_file_has_the_whole_of_an_output_that_was_cut():
    file = report_file(*run(Status.OK, [ok("a", "1…9"), ok("b")]), {"a": b"123456789\n"}, "en")
    assert b"==> a <== exit 0\n123456789\n" in file.data and b"==> b <== exit 0" in file.data


STATUSES = [*host_groups.TROUBLE, Status.OK, Status.SKIPPED]
kinds = st.tuples(
    st.sampled_from(STATUSES),
    st.sampled_from(["", "up", "at {}", "line {}\n" * 30, '"<&' * 1000 + "{}", "\n", "````"]),
    st.sampled_from(["", "No route.", "Error {}{}.", "Step 1: `" + "word " * 900 + "`\nExit 1."]),
)


@settings(max_examples=40, deadline=None)
@given(st.lists(kinds, min_size=1, max_size=9), st.sampled_from([2, 7, 30, 1000]), st.booleans())
def test_any_result_fits_a_screen_and_loses_nothing(kinds, count, plain):
    hosts = []
    for n in range(count):
        status, output, why = kinds[n % len(kinds)]
        output, why = (text.replace("{}", str(n)) for text in (output, why))
        hosts.append(HostResult(f"host-{n * 7}.example.org", status, None, output, why))
    job, outcome = run(Status.HALTED, hosts, rollout=None if plain else STEPS, code="abc")
    text, file = results.describe(job, outcome, "en"), report_file(job, outcome, {}, "en")
    assert host_groups.height(text) <= 48 and len(split(Post(text))) == 1 and "Done" not in text
    assert ("The file has" in text) == bool(file)
    everything = file.data.decode() if file else text
    assert all(h.host in everything and h.output.strip() in everything for h in hosts)
    running = results.describe(job, replace(outcome, status=Status.RUNNING), "en")
    assert not any(word in running for word in ("Done", "Halted", "!resume", "The file"))


@pytest.mark.parametrize(
    ("status", "code", "opening"),
    [
        (Status.OK, 0, "✅ **exit 0**"),
        (Status.FAILED, 3, "❌ **exit 3**"),
        (Status.UNKNOWN, None, "⚠️ **Outcome unknown**"),
    ],
)
def test_one_hosts_result_opens_with_an_icon(status, code, opening):
    text = shown(status, [HostResult("web1", status, code)], rollout=None)
    assert text == f"{opening} · web1\n`deploy v2`"
