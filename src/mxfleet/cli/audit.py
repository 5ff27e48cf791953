"""`mxfleet audit` and `mxfleet audit verify`."""

import json
import re
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mxfleet.cli.execution import with_database
from mxfleet.cli.options import FAILURE, Folder, fail, open_fleet

if TYPE_CHECKING:
    from mxfleet.core.policy.audit import AuditRecord
    from mxfleet.store.database import Database

PAGE_SIZE = 1000
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}

app = typer.Typer(rich_markup_mode=None)


def _parse_time(text: str) -> datetime:
    try:
        if ago := re.fullmatch(r"(\d+)([smhd])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise typer.BadParameter("write it as 2h, 7d, 2030-01-31 or 2030-01-31T09:00") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _time_option(text: str) -> object:
    return typer.Option(
        parser=_parse_time, metavar="TIME", help=f"{text}: an age (2h) or a UTC date."
    )


@app.callback(invoke_without_command=True)
def audit(
    context: typer.Context,
    agent: Annotated[str | None, typer.Option(metavar="ID", help="Only this agent.")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user ID.")] = None,
    target: Annotated[str | None, typer.Option(help="Only this host.")] = None,
    since: Annotated[datetime | None, _time_option("Start")] = None,
    until: Annotated[datetime | None, _time_option("End")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object per line.")] = False,
    folder: Folder = Path(),
) -> None:
    """List the audit log, oldest first.

    Example: mxfleet audit --target web1 --since 2h
    """
    if context.invoked_subcommand:
        return
    from mxfleet.store import audit as audit_log
    from mxfleet.store.audit_index import Filter, Row, search

    wanted = Filter(agent, user, target, since, until)

    async def pages(database: "Database") -> AsyncIterator[list[Row]]:
        last = 0
        while rows := await audit_log.after(database, last, PAGE_SIZE):
            yield rows
            last = rows[-1].number

    async def show(database: "Database") -> list[int]:
        damaged = []
        async for rows in pages(database) if wanted == Filter() else search(database, wanted):
            lines = []
            for row in rows:
                if not row.record:
                    damaged.append(row.number)
                elif as_json:
                    fields = {"number": row.number, **vars(row.record), "hash": row.hash}
                    lines.append(json.dumps(fields))
                else:
                    lines.append(_as_text(row.record))
            if lines:
                typer.echo("\n".join(lines))
        return sorted(damaged)

    if damaged := with_database(open_fleet(folder), show):
        which = f"entry {damaged[0]}" + (f" and {len(damaged) - 1} more" if damaged[1:] else "")
        fail(f"The audit log is broken: {which} cannot be read. Compare it with a backup.", FAILURE)


@app.command()
def verify(
    head: Annotated[
        str, typer.Option(metavar="HASH", help="Check that the log has this audit room hash.")
    ] = "",
    folder: Folder = Path(),
) -> None:
    """Check the hash chain and the index. Exits 1 if an entry was changed or removed.

    Example: mxfleet audit verify
    """
    from mxfleet.store import audit as audit_log

    chain = with_database(open_fleet(folder), lambda database: audit_log.verify(database, head))
    if chain.error:
        fail(f"The audit log is broken: {chain.error}. Compare it with a backup.", FAILURE)
    typer.echo(f"The audit log is intact: {chain.length} entries, head {chain.head or 'none'}")


def _as_text(record: "AuditRecord") -> str:
    from mxfleet.core.text.command_parser import visible

    result = record.status if record.event == "finished" else ""
    ending = result if record.exit_code is None else f"exit {record.exit_code}"
    notes = [record.step, ending, record.reason]
    note = "; ".join(filter(None, notes))
    cells = [f"{record.time[:19]}Z", record.agent, f"{record.event:9}", record.user]
    cells += [record.target or "-", record.command, f"({note})" if note else ""]
    return visible("  ".join(cells).rstrip())
