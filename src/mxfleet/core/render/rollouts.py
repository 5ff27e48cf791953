"""The file that goes with the result of a run."""

from collections.abc import Mapping

from mxfleet.core.values.messages import File
from mxfleet.core.values.tool_calls import Job, Outcome
from mxfleet.core.wording import Language


def report_file(
    job: Job, outcome: Outcome, whole: Mapping[str, bytes], language: Language
) -> File | None:
    """Every host's output, if the message leaves any out.

    `whole` is the full output of the hosts whose result holds only its start and its end.
    """
    if not whole:
        return None
    parts = (
        f"==> {host.host} <==\n".encode() + whole.get(host.host, f"{host.output}\n".encode())
        for host in outcome.hosts
    )
    return File("output.txt", "text/plain", b"\n".join(parts))
