"""What the gate can answer."""

from dataclasses import dataclass

from mxfleet.core.values.tool_calls import Approval, Job, Refuse


@dataclass(frozen=True)
class Allow:
    """The job may start."""

    job: Job


@dataclass(frozen=True)
class Ask:
    """The job may start once it has this approval."""

    job: Job
    approval: Approval


Verdict = Allow | Ask | Refuse
