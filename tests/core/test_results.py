from mxfleet.core import results
from mxfleet.core.calls import Host, Job


def test_a_command_of_several_lines_is_shown_on_several():
    job = Job("ssh", "stop # first\nstart\n", hosts=(Host("web1", ""),))
    assert results.call_line(job) == "```\nstop # first\nstart\n```"
