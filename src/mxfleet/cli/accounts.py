"""`mxfleet register` and `mxfleet login`."""

import os
from collections.abc import Coroutine, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from mxfleet.cli.agents import AgentId, require_known
from mxfleet.cli.options import FAILURE, Folder, fail, open_fleet
from mxfleet.cli.secrets import ask_secret, silence_logs

if TYPE_CHECKING:
    from mxfleet.config.credentials import Credentials, Setting
    from mxfleet.fleet.admin.accounts import Keep, SignedIn

T = TypeVar("T")

Print = Annotated[
    bool, typer.Option("--print", help="Print the secrets and the device ID; leave .env alone.")
]


def register(
    agent_id: AgentId,
    homeserver: Annotated[
        str, typer.Option(metavar="URL", help="Synapse's own address, if a proxy hides its API.")
    ] = "",
    printing: Print = False,
    folder: Folder = Path(),
) -> None:
    """Make an agent's account on Synapse, and put its token and password in .env.

    It needs MATRIX_ADMIN_TOKEN or MATRIX_REGISTRATION_SECRET, in .env or the environment.
    An account that exists is never changed.

    Example: mxfleet register ops
    """
    given = read_account(folder, agent_id, homeserver)
    if not (given.admin_token or given.registration_secret):
        fail(
            "Set MATRIX_ADMIN_TOKEN (a Synapse admin's access token) or MATRIX_REGISTRATION_SECRET "
            "(registration_shared_secret in its homeserver.yaml), in .env or the environment.\n"
            f"For an account that exists, use `mxfleet login {agent_id}`."
        )
    unnamed = [] if given.user_id.value else [given.user_id]
    keep = _printer(given) if printing else _writer(folder, given, given.password, *unnamed)
    from mxfleet.fleet.admin import accounts

    made = _run(accounts.register(given, keep, wants_token=printing or given.token.in_config))
    _report(folder, given, made, "Registered", printing)


def login(
    agent_id: AgentId,
    new_device: Annotated[
        bool, typer.Option("--new-device", help="Even if the agent's token still works.")
    ] = False,
    printing: Print = False,
    folder: Folder = Path(),
) -> None:
    """Sign in to an account that was made elsewhere, and put its token in .env.

    It asks for the password, unless the config or .env has it.

    Example: mxfleet login ops
    """
    given = read_account(folder, agent_id)
    if not given.user_id.value:
        fail(f"{given.user_id.variable} has no value; in .env, set it to the account's user ID")
    from mxfleet.fleet.admin import accounts

    if not new_device and (current := _run(accounts.current_login(given))):
        said = f"{current.user} is signed in already. For another device, add --new-device."
        typer.echo(said, err=printing)
        if printing:
            _printer(given)({given.token: current.token})
            _print_device(current.device)
        return
    unknown = [] if given.password.value else [given.password]
    keep = _printer(given, but=given.password) if printing else _writer(folder, given, *unknown)
    password = given.password.value or ask_secret(f"Password of {given.user_id.value}")
    if not password:
        fail(f"No password was given. Type it, or set {given.password.variable} in .env.")
    wants_token = printing or given.token.in_config
    made = _run(accounts.log_in(given, password, keep, wants_token=wants_token))
    _report(folder, given, made, "Signed in as", printing)


def read_account(folder: Path, agent_id: str, homeserver: str = "") -> "Credentials":
    from mxfleet.config import ConfigError
    from mxfleet.config.credentials import read_credentials

    fleet = open_fleet(folder)
    require_known(fleet, agent_id)
    try:
        return read_credentials(fleet.folder, agent_id, homeserver)
    except ConfigError as error:
        fail(str(error))


def _run(work: Coroutine[None, None, T]) -> T:
    import asyncio

    from mxfleet.core.text.command_parser import visible
    from mxfleet.matrix import AccountError

    silence_logs()
    try:
        return asyncio.run(work)
    except AccountError as error:
        fail(visible(str(error)), FAILURE)


def _printer(given: "Credentials", but: "Setting | None" = None) -> "Keep":
    from mxfleet.config.env_file import assignment

    def keep(values: Mapping["Setting", str]) -> None:
        for setting, value in values.items():
            if setting != but:
                typer.echo(assignment(setting.variable or setting.usual_variable, value))

    return keep


def _writer(folder: Path, given: "Credentials", *others: "Setting") -> "Keep":
    """Whatever would keep a secret from being saved is found before the server is asked."""
    from mxfleet.config.credentials import other_user_of
    from mxfleet.config.env_file import write_env

    settings = [*others, *([given.token] if given.token.in_config else [])]
    for each in settings if given.token.in_config or given.password.in_config else [given.token]:
        if not each.variable:
            fail(
                f"agents/{given.agent_id}/config.yaml: {each.key} names no variable to fill in; "
                f"set it to ${{{each.usual_variable}}}, or use --print"
            )
        if other := other_user_of(each.variable, folder, given.agent_id):
            fail(f"{each.variable} belongs to the account of {other} too; give each its own name")
    try:
        write_env(folder, {})
    except OSError as error:
        fail(
            f"Cannot write {folder / '.env'}: {error.strerror}. Mend that, or use --print.", FAILURE
        )

    def keep(values: Mapping["Setting", str]) -> None:
        named = {setting.variable: value for setting, value in values.items()}
        try:
            write_env(folder, named, near=[given.token.variable, given.password.variable])
        except OSError as error:
            typer.echo(f"Cannot write .env ({error.strerror}). Put this in it yourself:", err=True)
            return _printer(given)(values)
        for name in named:
            typer.echo(f"wrote {name} to {folder / '.env'}")
            if name in os.environ:
                typer.echo(f"  The environment sets {name} too, and wins: unset it.", err=True)
        return None

    return keep


def _print_device(device: str) -> None:
    from mxfleet.config.env_file import assignment

    typer.echo(assignment("MATRIX_DEVICE_ID", device))


def _report(
    folder: Path, given: "Credentials", made: "SignedIn", verb: str, printing: bool
) -> None:
    from mxfleet.core.text.command_parser import visible

    if made.warning:
        typer.echo(visible(made.warning), err=True)
    if printing:
        return _print_device(made.login.device)
    device = f", device {made.login.device}" if given.token.in_config else ""
    typer.echo(visible(f"{verb} {made.login.user}{device}.") + "\n\nNext:")
    fleet = open_fleet(folder)
    for problem in fleet.broken.get(given.agent_id, ()):
        typer.echo(f"  Mend {problem}")
    if given.agent_id in fleet.disabled:
        typer.echo(f"  Enable it: see `enabled` in agents/{given.agent_id}/config.yaml")
    typer.echo("  mxfleet start, or mxfleet reload if the fleet is running")
    return None
