"""The interactive loop. A few words are commands, and every other line is sent as a message."""

import sys
from contextlib import suppress

from mxfleet.concurrency import Interruption, until_cancelled
from mxfleet.core.text import command_parser, markdown
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.core.values.workspace import WRITE
from mxfleet.core.wording import terminal as say
from mxfleet.core.wording.workspace import USAGE
from mxfleet.terminal.keyboard import Interrupted
from mxfleet.terminal.session import Session

EXIT_WORDS = ("exit", "quit", "salir")
# The commands that need no `!`, with the most arguments that each takes. A line with more is a
# question for the model, such as "read it and tell me".
COMMANDS = {"help": 0, "repos": 0, "repo": 1, "ls": 1, "read": 1, "write": 1}


async def run_prompt(session: Session) -> None:
    """Show the banner, then handle lines until the user quits or the output fails."""
    session.screen.note(_banner(session), sys.stdout)
    while not session.screen.error:
        with suppress(Interrupted):
            line = await _line(session, f"{session.agent.id}> ")
            if line is None or line.strip().lower() in EXIT_WORDS:
                return
            await _handle(session, line.strip())


async def _line(session: Session, prompt: str, *, remember: bool = True) -> str | None:
    """Read a line, or return None on SIGINT. At a prompt, Ctrl-C is a key and sends no signal."""
    session.interrupted.clear()
    reading = session.keyboard.line(prompt, remember=remember)
    line = await until_cancelled(session.interrupted, reading)
    return None if isinstance(line, Interruption) else line


async def _handle(session: Session, line: str) -> None:
    first, *rest = command_parser.split(line[:2000]) or line.split() or [""]
    name, language = first.lower(), session.agent.language
    if len(rest) > COMMANDS.get(name, -1) or not (session.agent.workspace or name == "help"):
        if line:
            await session.say(line)
    elif name == "write" and rest:
        await _write(session, rest[0])
    elif name == "write":
        session.screen.note(USAGE(language, usage="write PATH"))
    else:
        await session.say(f"!{line}")
        if name == "help":
            hint = say.REPO_HINT if session.agent.workspace else say.HINT
            session.screen.note(markdown.plain(hint(language)), sys.stdout)


async def _write(session: Session, path: str) -> None:
    agent, lines = session.agent, []
    if not (agent.workspace and agent.workspace.writing):
        session.screen.note(say.READ_ONLY(agent.language))
        return
    session.screen.note(say.TYPE_IT(agent.language))
    while (line := await _line(session, "", remember=False)) not in (None, "."):
        lines.append(f"{line}\n")
    if not session.interrupted.is_set():
        call = ToolCall(WRITE, {"path": path, "content": "".join(lines)})
        await session.say(f"write {path}", call)


def _banner(session: Session) -> str:
    agent, language = session.agent, session.agent.language
    models = agent.llm.models if agent.llm else ()
    model = f"{models[0].model} ({models[0].provider})" if models else say.NO_MODEL(language)
    repos = agent.workspace.repos if agent.workspace else {}
    lines = [f"{agent.name} · {model}", *(f"{name}: {root}" for name, root in repos.items())]
    return "\n".join([*lines, say.HINT(language)])
