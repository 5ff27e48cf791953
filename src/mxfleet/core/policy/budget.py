"""Compares today's spending on models with the budgets."""

from dataclasses import dataclass

from mxfleet.core.text.units import dollars
from mxfleet.core.values.agent import Allowance, LlmPolicy
from mxfleet.core.wording import Language, loop
from mxfleet.core.wording import chat as say


@dataclass(frozen=True)
class Spending:
    """The tokens and dollars that were used today."""

    tokens: int = 0
    usd: float = 0
    unpriced: int = 0  # Requests whose cost is not in `usd`.


def needs_price(policy: LlmPolicy) -> bool:
    """Whether a budget is in dollars, so that a model's price must be known."""
    return policy.budget.usd is not None or policy.budget_per_person.usd is not None


def exhausted(policy: LlmPolicy, total: Spending, own: Spending, language: Language) -> str | None:
    """Return a message if the agent's or the person's budget is used up."""
    if _used_up(policy.budget, total):
        return loop.AGENT_BUDGET(language)
    return loop.PERSON_BUDGET(language) if _used_up(policy.budget_per_person, own) else None


def report(policy: LlmPolicy, total: Spending, own: Spending, language: Language) -> str:
    """Return the answer to `!usage`, as Markdown."""
    lines = [
        say.USED_BY_ALL(language, spent=_account(policy.budget, total, language)),
        say.USED_BY_YOU(language, spent=_account(policy.budget_per_person, own, language)),
    ]
    if policy.budget == policy.budget_per_person == Allowance():
        lines.append(say.NO_BUDGET(language))
    return "\n".join(lines)


def _used_up(allowance: Allowance, spent: Spending) -> bool:
    limits = ((spent.tokens, allowance.tokens), (spent.usd, allowance.usd))
    return any(limit is not None and used >= limit for used, limit in limits)


def _account(allowance: Allowance, spent: Spending, language: Language) -> str:
    used = [say.TOKENS(language, tokens=spent.tokens), dollars(spent.usd)]
    if spent.unpriced:
        used.append(say.PARTLY_UNPRICED(language))
    left = []
    if allowance.tokens is not None:
        left.append(say.TOKENS(language, tokens=max(0, allowance.tokens - spent.tokens)))
    if allowance.usd is not None:
        left.append(dollars(max(0, allowance.usd - spent.usd)))
    return f"{', '.join(used)}. {say.LEFT(language, left=', '.join(left)) if left else ''}".strip()
