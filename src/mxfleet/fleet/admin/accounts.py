"""Makes an agent's account, or signs in to one. Each secret is kept the moment that it exists."""

import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from mxfleet import net
from mxfleet.config.credentials import Credentials, Setting
from mxfleet.matrix.account import registration, sign_in
from mxfleet.matrix.account.sign_in import Login
from mxfleet.matrix.api import AccountError, Api, Refused, Unavailable

PASSWORD_BYTES = 24

Keep = Callable[[Mapping[Setting, str]], None]


@dataclass(frozen=True)
class SignedIn:
    login: Login
    warning: str = ""


async def register(given: Credentials, keep: Keep, *, wants_token: bool) -> SignedIn:
    password = secrets.token_urlsafe(PASSWORD_BYTES)
    later = f"`mxfleet login {given.agent_id}`"
    async with _homeserver(given) as api:
        await sign_in.require_passwords(api)
        try:
            login = None
            if given.registration_secret:  # It comes with a token, and logins are limited.
                login = await _with_secret(api, given, password, keep)
            user = login.user if login else await _as_admin(api, given, password, keep)
        except registration.Taken as error:
            raise AccountError(f"{error} If it is this agent's, use {later}.") from None
        if given.user_id.value not in ("", user):
            raise AccountError(
                f"{api.homeserver} made {user}, not {given.user_id.value}. Put that in "
                f"matrix.user_id and run {later}, or mend matrix.homeserver."
            )
        try:
            login = login or await sign_in.log_in(api, user, password)
        except (AccountError, Refused, Unavailable) as error:
            why = str(error).rstrip(".")
            raise AccountError(f"{user} was made, but not signed in: {why}. Run {later}.") from None
        return await _finish(api, given, login, keep, wants_token)


async def current_login(given: Credentials) -> Login | None:
    """The one that the config's token belongs to, if that is the agent's and still works."""
    async with _homeserver(given) as api:
        login = await sign_in.login_of(api, given.token.value)
    return login if login and login.user == given.user_id.value else None


async def log_in(given: Credentials, password: str, keep: Keep, *, wants_token: bool) -> SignedIn:
    user = given.user_id.value
    async with _homeserver(given) as api:
        await sign_in.require_passwords(api)
        try:
            login = await sign_in.log_in(api, user, password)
        except Refused as error:
            source = given.password.variable or given.password.key
            raise AccountError(
                f"{api.homeserver} refused the login of {user} ({error}). Check matrix.user_id "
                f"and {source if given.password.value else 'the password'}."
            ) from None
        if login.user != user:
            await sign_in.log_out(api, login)
            raise AccountError(f"The account is {login.user}, not {user}. Mend matrix.user_id.")
        if password != given.password.value:
            keep({given.password: password})
        return await _finish(api, given, login, keep, wants_token)


async def _as_admin(api: Api, given: Credentials, password: str, keep: Keep) -> str:
    admin = Api(api.http, api.homeserver, given.admin_token)
    user = given.user_id.value
    user = user or f"@{given.agent_id.lower()}:{await registration.server_name(admin)}"
    await registration.with_admin_token(admin, user)
    keep(_named(given, user) | {given.password: password})
    await registration.set_password(admin, user, password)
    return user


async def _with_secret(api: Api, given: Credentials, password: str, keep: Keep) -> Login:
    localpart = given.user_id.value[1:].partition(":")[0] or given.agent_id.lower()
    if localpart != localpart.lower():  # Synapse would quietly make another name.
        raise AccountError("A new account's name has no capital letters. Mend matrix.user_id.")
    user = given.user_id.value or f"@{localpart}"
    login = await registration.with_secret(
        api, given.registration_secret, localpart, user, password
    )
    keep(_named(given, login.user) | {given.password: password})
    return login


def _named(given: Credentials, user: str) -> dict[Setting, str]:
    return {} if given.user_id.value else {given.user_id: user}


async def _finish(
    api: Api, given: Credentials, login: Login, keep: Keep, wants_token: bool
) -> SignedIn:
    if wants_token:
        keep({given.token: login.token})
    warning = ""
    try:
        await sign_in.set_display_name(api, login, given.name)
    except (AccountError, Refused, Unavailable) as error:
        warning = f"The display name was not set ({error})."
    if not wants_token:  # The agent logs in by itself, and nobody would hold this device.
        with suppress(AccountError, Refused, Unavailable):
            await sign_in.log_out(api, login)
    return SignedIn(login, warning)


@asynccontextmanager
async def _homeserver(given: Credentials) -> AsyncIterator[Api]:
    async with net.session() as http:
        homeserver = await sign_in.reach(http, given.homeserver, given.user_id.value)
        try:
            yield Api(http, homeserver)
        except (Refused, Unavailable) as error:
            raise AccountError(f"{homeserver} failed to answer ({error}). Try again.") from None
