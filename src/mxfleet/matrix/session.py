"""Signing in: with a token as it is, or with a password once, keeping the session."""

import json

import aiohttp
import structlog

from mxfleet.core.settings import MatrixAccount
from mxfleet.matrix.api import AccountError, Api, Refused, path
from mxfleet.matrix.fields import Json, text
from mxfleet.store.notes import Notes

log = structlog.get_logger()


def note(user: str, name: str) -> str:
    """A note's full name. It holds the user ID, so that another account starts afresh."""
    return f"matrix/{user}/{name}"


def password_auth(account: MatrixAccount) -> Json:
    return {
        "type": "m.login.password",
        "identifier": {"type": "m.id.user", "user": account.user_id},
        "password": account.password,
    }


class Session:
    def __init__(self, account: MatrixAccount, http: aiohttp.ClientSession, notes: Notes) -> None:
        self.account = account
        self.user = account.user_id
        self.device = ""
        self.api = Api(http, account.homeserver, account.access_token)
        self.api.renew = self._log_in
        self._notes = notes

    async def start(self) -> None:
        account = self.account
        if account.password:
            kept = json.loads(await self._notes.get(note(self.user, "session")) or "{}")
            self.device = text(kept, "device")
            # A token goes to no other address than the one that gave it.
            if text(kept, "homeserver") == account.homeserver:
                self.api.token = text(kept, "token")
        if not self.api.token:
            self.api.token = await self._log_in()
        elif not (self.api.token.isascii() and self.api.token.isprintable()):
            raise AccountError(
                "matrix.access_token holds a line break or another character that no token has. "
                "Copy it again."
            )
        try:
            who = await self.api.call("GET", path("account", "whoami"))
        except Refused as error:
            raise AccountError(
                f"{account.homeserver} does not accept the session of {self.user} ({error}). "
                "Check matrix.homeserver, and that the account is not locked."
            ) from None
        self._check_user(who)
        self.device = text(who, "device_id")

    async def become_a_new_device(self) -> None:
        self.device = ""
        self.api.token = await self._log_in()

    async def _log_in(self) -> str:
        account = self.account
        if not account.password:
            raise AccountError(
                f"The access token of {self.user} was revoked, has expired or is mistyped. Put a "
                "new one in matrix.access_token, or set matrix.password, and start the agent again."
            )
        request = password_auth(account) | {"initial_device_display_name": "mxfleet"}
        if self.device:
            request["device_id"] = self.device
        try:
            given = await Api(self.api.http, account.homeserver).call(
                "POST", path("login"), request
            )
        except Refused as error:
            raise AccountError(
                f"{account.homeserver} refused the password login of {self.user} ({error}). Check "
                "matrix.user_id and matrix.password; where passwords are turned off, use "
                "matrix.access_token."
            ) from None
        self._check_user(given)
        self.device, token = text(given, "device_id"), text(given, "access_token")
        kept = {"homeserver": account.homeserver, "device": self.device, "token": token}
        await self._notes.change({note(self.user, "session"): json.dumps(kept)})
        log.info("logged in", device=self.device)
        return token

    def _check_user(self, answer: object) -> None:
        if (actual := text(answer, "user_id")) != self.user:
            raise AccountError(
                f"matrix.user_id is {self.user}, but the token or password belongs to {actual}. "
                "Correct whichever is wrong."
            )
