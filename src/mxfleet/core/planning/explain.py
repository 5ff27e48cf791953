"""Explains what an agent would do with a message, without doing it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from mxfleet.core.planning import planner
from mxfleet.core.planning.help import offered
from mxfleet.core.policy import approvals, gate
from mxfleet.core.policy.caller import Caller, check_access
from mxfleet.core.text import markdown
from mxfleet.core.text.mask import Mask
from mxfleet.core.values import rules
from mxfleet.core.values.actions import Action, Consult, React, Reply
from mxfleet.core.values.agent import Agent
from mxfleet.core.values.messages import Message
from mxfleet.core.values.tool_calls import Reason, Refuse, ToolCall, ToolSpec
from mxfleet.core.values.verdict import Allow

Verdict = Literal["allow", "ask", "refuse", "ignore"]


@dataclass(frozen=True)
class Explanation:
    """The overall verdict on a message, and a line for each rule and action."""

    verdict: Verdict  # The strictest among the actions.
    lines: tuple[str, ...]


def explain(
    agent: Agent, specs: Mapping[str, ToolSpec], message: Message, caller: Caller, mask: Mask
) -> Explanation:
    """Plan the message and pass its calls through the gate, but run nothing."""
    plan = planner.plan(agent, message)
    if isinstance(plan, planner.Ignored):
        return Explanation("ignore", (f"Ignored: {plan.why}",))
    if check_access(agent, caller):
        return Explanation("ignore", ("Ignored: the room is not in access.rooms",))
    verdict: Verdict = "allow"
    lines = []
    for rule, actions in rules.matching(agent.rules, message, agent.user_id in message.mentions):
        if all(action in plan for action in actions):
            about = ", ".join([*(f"!{name}" for name in rules.commands_of(rule.when)), rule.help])
            number = agent.rules.index(rule) + 1
            lines.append(f"Rule {number} matches: {about.strip(', ')}".strip(": "))
    for action in plan:
        own, line = _explained(agent, specs, action, caller, mask)
        lines.append(mask(f"{own}: {markdown.plain(line)}"))
        verdict = verdict if own == "allow" else own
        if own == "refuse":
            break
    return Explanation(verdict, tuple(lines))


def _explained(
    agent: Agent, specs: Mapping[str, ToolSpec], action: Action, caller: Caller, mask: Mask
) -> tuple[Verdict, str]:
    match action:
        case Reply(text, reason):
            refusal = reason not in (None, Reason.NO_MODEL)
            return "refuse" if refusal else "allow", f"reply {' '.join(text.split())}"
        case React(emoji):
            return "allow", f"react {emoji}"
        case Consult():
            tools = [spec.name for spec in offered(specs.values(), caller.user)]
            return "allow", f"ask the model, which is offered: {', '.join(tools) or 'no tools'}"
        case ToolCall():
            verdict = gate.judge(agent, specs, action, caller, mask)
            hosts = ", ".join(host.name for host in verdict.job.hosts)
            what = markdown.code(verdict.job.line) + (f" on {hosts}" if hosts else "")
            if isinstance(verdict, Refuse):
                return "refuse", f"{what}. Refused: {verdict.why}"
            if isinstance(verdict, Allow):
                return "allow", what
            people = ", ".join(approvals.approvers(verdict.approval, caller.user)) or "nobody"
            count = max(1, verdict.approval.count)
            return "ask", f"{what}, with the approval of {count} of: {people}"
    return "allow", "a built-in command"
