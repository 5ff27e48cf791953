"""The one gate. Every call gets its verdict here, and only `Allow` lets a job start."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from mxfleet.core.policy import ssh_resolver
from mxfleet.core.policy.ssh_resolver import Refuse, Resolved
from mxfleet.core.text import command_parser
from mxfleet.core.text.mask import Mask
from mxfleet.core.text.units import duration
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.people import SenderType, Trust
from mxfleet.core.values.tool_calls import (
    ASK_AGENT,
    SSH,
    SSH_COMMAND,
    Approval,
    Job,
    ToolCall,
    ToolSpec,
)
from mxfleet.core.wording import gate as say
from mxfleet.core.wording.matrix import KEYS_UNREACHABLE

LONGEST_SHOWN = 6000  # Bytes. This much fits in one event however it is escaped.
LONGEST_NAME = 1024


@dataclass(frozen=True)
class Caller:
    """Who asks, and what is known of them at this moment."""

    user: str
    rooms: frozenset[str] = frozenset()  # The names of the room that they ask in.
    device: str = ""
    trust: Trust = Trust.PLAIN
    identity_changed: bool = False
    age: float = 0
    by_model: bool = False
    relayed: bool = False  # Through another agent.
    before_restore: bool = False  # They asked before the state was set back to a backup.

    @property
    def sender_type(self) -> SenderType:
        return SenderType.of(self.user)


@dataclass(frozen=True)
class Allow:
    job: Job


@dataclass(frozen=True)
class Ask:
    job: Job
    approval: Approval


Verdict = Allow | Ask | Refuse


def is_privileged(spec: ToolSpec) -> bool:
    """Whether it matters who calls it, so that the caller must prove who they are."""
    return spec.name in (SSH, SSH_COMMAND) or bool(spec.grant.users or spec.grant.approval)


def must_not_repeat(spec: ToolSpec) -> bool:
    """A plugin's rule is an answer, and another agent's calls meet that agent's gate."""
    answers = spec.name == ASK_AGENT or not spec.for_models
    return is_privileged(spec) or not (spec.read_only or answers)


def judge(
    agent: Agent, specs: Mapping[str, ToolSpec], call: ToolCall, caller: Caller, mask: Mask
) -> Verdict:
    spec = specs.get(call.tool)
    if not spec or (caller.by_model and not spec.for_models):
        tool = command_parser.visible(call.tool[:100])
        return Refuse(say.NO_SUCH_TOOL(agent.language, tool=tool), _plain_job(call, spec))
    resolved = _resolve(agent, spec, call, caller, mask)
    if why := check_access(agent, caller):
        return Refuse(why, resolved.job)
    if isinstance(resolved, Refuse):
        return resolved
    job, approval = resolved.job, ssh_resolver.strictest(resolved.approval, spec.grant.approval)
    line = mask(job.line)  # Before it is cut, since half a secret is no longer recognised.
    if job.hosts and agent.ssh.rooms and caller.rooms.isdisjoint(agent.ssh.rooms):
        return Refuse(say.WRONG_ROOM(agent.language), job)
    if caller.before_restore and must_not_repeat(spec):
        return Refuse(say.BEFORE_RESTORE(agent.language, line=line[:200]), job)
    if is_privileged(spec) and (
        why := check_trust(agent, caller) or check_age(agent, caller, line)
    ):
        return Refuse(why, job)
    if job.hosts and caller.by_model and not job.read_only:
        approval = approval or Approval()  # Text from anywhere can steer a model.
    if not approval:
        return Allow(job)
    if why := _unaskable(agent, job, approval, caller, mask):
        return Refuse(why, job)
    return Ask(job, approval)


def check_access(agent: Agent, caller: Caller) -> str | None:
    access = agent.access
    if caller.sender_type.in_matrix and not (
        access.admits(caller.user) and access.admits_room(caller.rooms)
    ):
        return say.NO_ACCESS(agent.language, user=caller.user)
    return None


def check_trust(agent: Agent, caller: Caller) -> str | None:
    """Why the caller falls short of `ssh.trust`, if they do."""
    language, wanted = agent.language, agent.ssh.trust
    if wanted == "any" or not caller.sender_type.in_matrix:
        return None
    if caller.trust is Trust.PLAIN:
        return say.NOT_ENCRYPTED(language)
    if caller.trust is Trust.UNREACHABLE:
        return KEYS_UNREACHABLE(language, server=caller.user.partition(":")[2])
    if wanted == "cross_signed" and caller.identity_changed:
        command = f"mxfleet trust {agent.id} {caller.user}"
        return say.IDENTITY_CHANGED(language, user=caller.user, command=command)
    if caller.trust is Trust.CROSS_SIGNED or (wanted, caller.trust) == (
        "encrypted",
        Trust.UNSIGNED,
    ):
        return None
    if caller.trust is Trust.UNSIGNED:
        return say.UNSIGNED_DEVICE(language, device=caller.device)
    return say.UNKNOWN_DEVICE(language)


def check_age(agent: Agent, caller: Caller, line: str) -> str | None:
    if caller.age <= agent.ssh.max_age:
        return None
    age, limit = duration(caller.age), duration(agent.ssh.max_age)
    return say.TOO_OLD(agent.language, line=line[:200], age=age, limit=limit)


def _resolve(
    agent: Agent, spec: ToolSpec, call: ToolCall, caller: Caller, mask: Mask
) -> Resolved | Refuse:
    job, language = _plain_job(call, spec), agent.language
    if not spec.grant.admits(caller.user):
        return Refuse(say.NOT_GRANTED(language, user=caller.user, name=spec.name), job)
    if spec.name == SSH:  # Its arguments come from our own planner.
        return ssh_resolver.resolve(agent.ssh, call.arguments, caller.user, language)
    if call.unparsed:
        return Refuse(say.NOT_AN_OBJECT(language, tool=spec.name), job)
    if fault := _schema_fault(spec, call):
        return Refuse(say.BAD_ARGUMENTS(language, tool=spec.name, fault=mask(fault)[:300]), job)
    if spec.name == SSH_COMMAND:
        request = {name: call.arguments[name] for name in ("target", "command")}
        return ssh_resolver.resolve(agent.ssh, request, caller.user, language)
    return Resolved(replace(job, arguments=call.arguments, origin=spec.origin), None)


def _plain_job(call: ToolCall, spec: ToolSpec | None) -> Job:
    arguments = call.unparsed or json.dumps(call.arguments, ensure_ascii=False)
    if spec and spec.named_by and not call.unparsed:
        named = (call.arguments[name] for name in spec.named_by if name in call.arguments)
        arguments = " → ".join(str(value)[:LONGEST_NAME] for value in named)
    read_only = bool(spec and spec.read_only)
    audited = not spec or is_privileged(spec) or not read_only
    line = command_parser.visible(f"{call.tool} {arguments}".rstrip())
    return Job(call.tool, line, read_only=read_only, audited=audited)


def _schema_fault(spec: ToolSpec, call: ToolCall) -> str | None:
    # Imported here, so that a fleet whose agents have no tools does not pay for it.
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    from mxfleet.core.regex import patterns, schema_patterns

    schema_patterns.limit()
    kind = validators.validator_for(spec.parameters, default=Draft202012Validator)
    try:
        # An empty registry, so that a `$ref` in a server's schema is never fetched.
        errors = kind(spec.parameters, registry=Registry()).iter_errors(call.arguments)
        error = exceptions.best_match(errors)
    except patterns.TooSlow as slow:
        return f"checking them against the pattern {slow} took too long"
    except Exception as broken:  # A schema from an MCP server can be wrong in any way.
        return f"its schema cannot be used ({type(broken).__name__})"
    return f"{error.json_path}: {error.message}" if error else None


def _unaskable(
    agent: Agent, job: Job, approval: Approval, caller: Caller, mask: Mask
) -> str | None:
    language, line = agent.language, mask(job.line)[:200]
    if len(approval.by) < approval.count:
        return say.APPROVALS_CLASH(language, line=line)
    if caller.relayed:
        return say.NO_APPROVAL_BY_PROXY(language, line=line, agent=agent.name or agent.id)
    if caller.sender_type is SenderType.TERMINAL and approval.count:
        return say.NO_APPROVERS_HERE(language, line=line)
    if not caller.sender_type.is_person and not approval.count:
        return say.NOBODY_CAN_CONFIRM(language, line=line, user=caller.user)
    if len(job.line.encode()) > LONGEST_SHOWN:
        return say.TOO_LONG_TO_SHOW(language, limit=LONGEST_SHOWN)
    shown = " ".join([job.line, *(host.name for host in job.hosts)])
    if mask(shown) != shown:
        return say.SECRET_IN_REQUEST(language)
    return None
