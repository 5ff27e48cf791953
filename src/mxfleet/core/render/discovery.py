"""The states and stages of a file discovery run, and its report in chat."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from mxfleet.core.text import markdown
from mxfleet.core.text.command_parser import visible
from mxfleet.core.text.units import dollars
from mxfleet.core.values.llm import Usage
from mxfleet.core.wording import Language
from mxfleet.core.wording import discovery as say

LONGEST_TASK = 20_000  # Characters: room for a traceback.


class State(StrEnum):
    """The state of a discovery run."""

    CREATED = "created"
    RUNNING = "running"  # A run whose process crashed also stays in this state.
    PAUSED = "paused"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Stage(StrEnum):
    """The stages of a discovery run, in order."""

    LIST = "list"
    FILTER = "filter"
    JUDGE = "judge"
    RELATE = "relate"
    VERIFY = "verify"


class Fault(StrEnum):
    """The kind of error that made a run fail."""

    INPUT = "input"
    STAGE = "stage"
    BILLING = "billing"
    SYSTEM = "system"


STAGES = tuple(Stage)
RESUMABLE = (State.CREATED, State.RUNNING, State.PAUSED, State.FAILED)


@dataclass(frozen=True)
class Output:
    """The result of a stage, which is the input of the next one."""

    files: tuple[str, ...]
    scores: tuple[float, ...] = ()  # One per file, highest first. The first stage has none.
    notes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # What it did, by kind.

    @property
    def scored(self) -> dict[str, float]:
        """The score of each file, by path."""
        return dict(zip(self.files, self.scores, strict=False))


@dataclass(frozen=True)
class DiscoveryRun:
    """One search for the files that matter to a task, with its progress and cost."""

    id: str  # Empty if it was refused before it was stored.
    agent: str
    repo: str
    root: str
    task: str
    person: str
    conversation: str = ""
    state: State = State.CREATED
    stage: Stage = Stage.LIST  # The current stage, or the one to resume from.
    percent: int = 0
    files: tuple[str, ...] = ()  # Best first. Until it is completed, the best so far.
    stamp: str = ""  # Changes with any file of the repo.
    estimate: Usage | None = None
    usage: Usage = Usage()
    seconds: Mapping[Stage, float] = field(default_factory=dict)
    unheeded: bool = False  # A model was asked to rank the files, but its answer was unusable.
    fault: Fault | None = None
    why: str = ""  # Markdown.
    reused: bool = False


def describe(run: DiscoveryRun, language: Language) -> str:
    """Describe the run in Markdown: one line while it runs, and then the full report."""
    if run.state in (State.CREATED, State.RUNNING):
        return " ".join([position(run, language), *estimated(run, language)])
    files = "\n".join(f"{n}. {markdown.code(visible(path))}" for n, path in enumerate(run.files, 1))
    parts = [headline(run, language), files, " ".join(accounts(run, language))]
    return "\n\n".join(filter(None, parts))


def position(run: DiscoveryRun, language: Language) -> str:
    """Describe the run's current stage and progress."""
    doing, number = say.DOING[run.stage](language), STAGES.index(run.stage) + 1
    return say.POSITION(language, number=number, doing=doing, percent=run.percent)


def verdict(run: DiscoveryRun, language: Language) -> str:
    """Describe the run's state in one sentence."""
    stage = say.NAME[run.stage](language)
    match run.state:
        case State.COMPLETED:
            return (say.FOUND if run.files else say.NOTHING)(language, repo=visible(run.repo))
        case State.CREATED | State.RUNNING:
            return position(run, language)
        case State.PAUSED:
            return say.PAUSED(language, stage=stage)
        case State.CANCELLED:
            return say.CANCELLED(language, stage=stage)
        case State.FAILED:
            return (
                f"{say.FAILURE_SOURCE[run.fault or Fault.SYSTEM](language, stage=stage)} {run.why}"
            )


def headline(run: DiscoveryRun, language: Language) -> str:
    """Return the text above the list of files."""
    is_partial = run.files and run.state is not State.COMPLETED
    return verdict(run, language) + (f"\n\n{say.SO_FAR(language)}" if is_partial else "")


def accounts(run: DiscoveryRun, language: Language) -> list[str]:
    """Return the sentences below the list of files: the cost, the times and the run's ID."""
    if not run.id:
        return []
    lines = [say.JUDGEMENT_UNUSED(language)] if run.unheeded else []
    if run.usage.tokens or (run.estimate and run.estimate.tokens):
        lines += [*estimated(run, language), say.COST(language, cost=_cost(run.usage, language))]
    else:
        lines.append(say.FREE(language))
    if run.seconds:
        times = (f"{say.NAME[stage](language)} {took:.1f} s" for stage, took in run.seconds.items())
        lines.append(say.TIMES(language, times=", ".join(times)))
    return [*lines, (say.REUSED if run.reused else say.RUN)(language, run=run.id)]


def estimated(run: DiscoveryRun, language: Language) -> list[str]:
    """Return the sentence with the estimated cost, if there is an estimate."""
    if not run.estimate or not run.estimate.tokens:
        return []
    return [say.ESTIMATE(language, cost=_cost(run.estimate, language))]


def _cost(usage: Usage, language: Language) -> str:
    price = say.NO_PRICE(language) if usage.usd is None else dollars(usage.usd)
    return say.AMOUNT(language, tokens=usage.tokens, price=price)
