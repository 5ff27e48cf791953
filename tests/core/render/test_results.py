from mxfleet.core.render import results
from mxfleet.core.values.tool_calls import Host, Job, Outcome, Status


def test_a_command_of_several_lines_is_shown_on_several():
    job = Job("ssh", "stop # first\nstart\n", hosts=(Host("web1", ""),))
    assert "\n```\nstop # first\nstart\n```" in results.describe(job, Outcome(Status.OK), "en")


def test_a_refusal_has_an_icon_for_people_only():
    refusal = Outcome(Status.REFUSED, why="Not here.")
    assert results.describe(None, refusal, "en") == "❌ **Refused.** Not here."
    assert results.for_model(None, refusal, "en") == "**Refused.** Not here."
