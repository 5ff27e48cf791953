"""A run of discovery in a terminal. The files go to stdout and all else to stderr, for pipes."""

import json
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import typer

from mxfleet.core.render import discovery
from mxfleet.core.render.discovery import RESUMABLE, DiscoveryRun, Fault, Output, Stage, State
from mxfleet.core.text import markdown
from mxfleet.core.text.command_parser import visible
from mxfleet.core.values.llm import Usage
from mxfleet.core.wording import Language
from mxfleet.core.wording import discovery as say

_SHOWN = 20  # Of a stage's files, and of each of its notes. JSON has them all.


class Progress:
    """A bar in a terminal, and elsewhere a line for each step."""

    def __init__(self, language: Language) -> None:
        from rich import progress
        from rich.console import Console

        self.last: DiscoveryRun | None = None
        self._language = language
        self._said: set[str] = set()
        columns = progress.BarColumn(20), progress.TextColumn("{task.description}", markup=False)
        self._bar = progress.Progress(
            *columns, progress.TimeElapsedColumn(), console=Console(stderr=True), transient=True
        )
        self._task = self._bar.add_task("")

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if sys.stderr.isatty():
            self._bar.stop()

    def show(self, run: DiscoveryRun) -> None:
        self.last, language = run, self._language
        if run.state is not State.RUNNING:
            return
        position = markdown.plain(discovery.position(run, language))
        self._bar.update(self._task, completed=run.percent, description=position, refresh=True)
        # The ID comes first, since a run that crashes has no chance to give it.
        lines = [say.RUN(language, run=run.id), *discovery.estimated(run, language)]
        for line in lines if sys.stderr.isatty() else [*lines, position]:
            if line not in self._said:
                self._said.add(line)
                _tell(line)


def result(run: DiscoveryRun, language: Language, *, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(_as_json(run), indent=2))
        if run.state is not State.COMPLETED:
            _tell(discovery.verdict(run, language))
    else:
        _tell(discovery.headline(run, language))
        for path in run.files:
            typer.echo(visible(path))
        _tell("\n".join(discovery.accounts(run, language)))


def way_on(run: DiscoveryRun, language: Language, folder: Path) -> None:
    if run.id and run.state in RESUMABLE and run.fault is not Fault.INPUT:
        where = [] if folder == Path() else ["-C", str(folder)]
        command = shlex.join(["mxfleet", *where, "discover", "--resume", run.id])
        _tell(say.TO_RESUME(language, command=command))


def show(
    run: DiscoveryRun, outputs: Mapping[Stage, Output], language: Language, *, as_json: bool
) -> None:
    if as_json:
        stages = {stage: vars(output) for stage, output in outputs.items()}
        typer.echo(json.dumps(_as_json(run) | {"stages": stages}, indent=2))
        return
    lines = [f"run {run.id}: {run.state}", f"task: {run.task}", f"folder: {run.root}"]
    for number, (stage, output) in enumerate(outputs.items(), 1):
        lines += ["", f"{number}. {stage}: {len(output.files)} files"]
        scores = output.scored
        for path in output.files[:_SHOWN]:
            lines.append(f"   {scores[path]:.2f} {path}" if scores else f"   {path}")
        lines += ["   ..."] * (len(output.files) > _SHOWN)
        for kind, notes in output.notes.items():
            more = f" and {len(notes) - _SHOWN} more" * (len(notes) > _SHOWN)
            lines.append(f"   {kind}: {', '.join(notes[:_SHOWN]) or 'none'}{more}")
    typer.echo("\n".join([*map(visible, lines), ""]))
    result(run, language, as_json=False)


def _tell(text: str) -> None:
    # Rich swaps sys.stderr while its bar is up, to keep lines above it.
    for line in markdown.plain(text).splitlines():
        print(visible(line), file=sys.stderr)


def _as_json(run: DiscoveryRun) -> dict[str, object]:
    error = {"fault": run.fault, "message": markdown.plain(run.why)}
    return {
        "run": run.id or None,
        "state": run.state,
        "stage": run.stage,
        "percent": run.percent,
        "task": run.task,
        "root": run.root,
        "files": run.files,
        "estimate": run.estimate and _cost(run.estimate),
        "cost": _cost(run.usage),
        "seconds": {stage: round(took, 3) for stage, took in run.seconds.items()},
        "error": error if run.fault else None,
    }


def _cost(usage: Usage) -> dict[str, object]:
    return {"tokens": usage.tokens, "usd": usage.usd}
