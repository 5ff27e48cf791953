"""Signing in for an operator, who is waiting: a server in trouble is told of, not waited out."""

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import aiohttp

from mxfleet.matrix.account.session import DEVICE_NAME, password_auth
from mxfleet.matrix.account.well_known import check_homeserver, find_homeserver
from mxfleet.matrix.api import AccountError, Api, RateLimited, Refused, Unavailable, path
from mxfleet.matrix.fields import Json, mappings, text

LONGEST_WAIT = 20.0


@dataclass(frozen=True)
class Login:
    user: str
    device: str
    token: str = field(repr=False)

    @classmethod
    def of(cls, answer: object) -> Self:
        return cls(*(text(answer, key) for key in ("user_id", "device_id", "access_token")))


async def promptly(api: Api, method: str, where: str, body: Json | None = None) -> Any:
    waited = 0.0
    while True:
        try:
            return await api.once(method, where, body)
        except RateLimited as limit:
            if (waited := waited + limit.wait) > LONGEST_WAIT:
                raise AccountError(
                    f"{api.homeserver} limits these requests. Try again in "
                    f"{math.ceil(limit.wait)} s."
                ) from None
            await asyncio.sleep(limit.wait)


async def reach(http: aiohttp.ClientSession, homeserver: str, user: str) -> str:
    """The homeserver's address, once it has answered."""
    try:
        if not homeserver:
            return await find_homeserver(http, user)
        await check_homeserver(http, homeserver)
    except Unavailable as error:
        mend = "Check that it is up, and matrix.homeserver"
        why = f"The homeserver does not answer ({error}). {mend}" if homeserver else error
        raise AccountError(f"{why}.") from None
    return homeserver


async def require_passwords(api: Api) -> None:
    flows = []
    with suppress(Refused):
        flows = mappings(await promptly(api, "GET", path("login")), "flows")
    if all(text(flow, "type") != "m.login.password" for flow in flows):
        raise AccountError(
            f"{api.homeserver} has password logins turned off. Get the account and a token from "
            "its administrator, and put the token in matrix.access_token."
        )


async def log_in(api: Api, user: str, password: str) -> Login:
    """As a new device. Raises `Refused`."""
    request = password_auth(user, password) | {"initial_device_display_name": DEVICE_NAME}
    return Login.of(await promptly(api, "POST", path("login"), request))


async def login_of(api: Api, token: str) -> Login | None:
    """None if the server does not accept the token."""
    if not (token and token.isascii() and token.isprintable()):
        return None
    try:
        who = await promptly(Api(api.http, api.homeserver, token), "GET", path("account", "whoami"))
    except Refused:
        return None
    return Login(text(who, "user_id"), text(who, "device_id"), token)


async def set_display_name(api: Api, login: Login, name: str) -> None:
    where = path("profile", login.user, "displayname")
    await promptly(Api(api.http, api.homeserver, login.token), "PUT", where, {"displayname": name})


async def log_out(api: Api, login: Login) -> None:
    await promptly(Api(api.http, api.homeserver, login.token), "POST", path("logout"), {})
