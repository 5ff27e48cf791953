"""Connects to one target using only its config. Nothing is read from the home folder."""

import asyncio
import os
import random
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import takewhile

import asyncssh
from asyncssh import SSHClientConnection, SSHKey, SSHKeyPair
from asyncssh.public_key import get_default_certificate_algs, get_default_public_key_algs

from mxfleet.concurrency import retry
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.settings import Target
from mxfleet.core.wording import Language
from mxfleet.core.wording import tools as say
from mxfleet.tools.ssh.keys import BadSetting, Trust, own_certificate, own_keys, trusted_keys
from mxfleet.tools.text import cause

CONNECT_TIMEOUT = 15
BUSY_PAUSES = (0.2, 0.4, 0.8, 1.6)  # Above `MaxStartups`, sshd drops new connections at random.
KEEPALIVE = 15  # Seconds. Three unanswered keepalives end a connection.


class NotConnected(Exception):
    """Logging in failed. `why` explains it in the agent's language."""

    def __init__(self, why: str, *, silent: bool = False) -> None:
        self.why = why
        self.silent = silent  # Whether the host did not answer at all.


class _KeyRecorder(asyncssh.SSHClient):
    """Records the fingerprint of an unknown host key, which asyncssh shows only to this hook."""

    fingerprint = ""
    authority = ""

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        self.authority = key.get_fingerprint("sha256")
        return False

    def validate_host_public_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        self.fingerprint = key.get_fingerprint("sha256")
        return False


def address(target: Target) -> str:
    """Format the target as `host:port`, with brackets around an IPv6 address."""
    host = f"[{target.host}]" if ":" in target.host else target.host
    return f"{host}:{target.port}"


async def log_in(
    target: Target, tunnel: SSHClientConnection | None, mask: Mask, language: Language
) -> SSHClientConnection:
    """Connect and authenticate, through `tunnel` if there is one. Raises `NotConnected`."""
    recorder = _KeyRecorder()
    try:
        trust = await asyncio.to_thread(trusted_keys, target)
        keys = await asyncio.to_thread(own_keys, target)
        async with asyncio.timeout(CONNECT_TIMEOUT), AsyncExitStack() as stack:
            keys += await _agent_keys(target, stack)
            if not keys:  # With no keys, asyncssh would try those in ~/.ssh.
                raise NotConnected(say.NO_KEY(language))
            # A closed tunnel ends the pauses, because retrying through it cannot succeed.
            jittered = (pause * random.uniform(0.5, 1.5) for pause in BUSY_PAUSES)
            pauses = takewhile(lambda _: not (tunnel and tunnel.is_closed()), jittered)
            dropped = asyncssh.ConnectionLost, ConnectionResetError, BrokenPipeError
            connect = partial(
                asyncssh.connect,
                target.host,
                target.port,
                tunnel=tunnel,
                username=target.user,
                client_factory=lambda: recorder,
                known_hosts=trust,
                server_host_key_algs=_host_key_algorithms(trust),
                client_keys=keys,
                preferred_auth="publickey",
                keepalive_interval=KEEPALIVE,
                keepalive_count_max=3,
                utf8_decode_errors="replace",  # A banner may be in any encoding.
                # Each of these would otherwise be taken from ~/.ssh or the environment.
                config=None,
                agent_path=None,
                gss_host=None,
                x509_trusted_certs=None,
                x509_trusted_cert_paths=[],
            )
            return await retry(connect, dropped, pauses)
    except TimeoutError:
        why = say.HOST_TIMED_OUT(language, address=address(target))
        raise NotConnected(why, silent=True) from None
    except BadSetting as error:
        why = say.BAD_SETTING(language, setting=error.setting, cause=error.reason(mask, language))
    except asyncssh.HostKeyNotVerifiable as error:
        if recorder.fingerprint:
            why = say.WRONG_HOST_KEY(language, fingerprint=recorder.fingerprint)
        elif recorder.authority:
            why = say.WRONG_AUTHORITY(language, fingerprint=recorder.authority)
        else:
            why = say.HOST_NOT_TRUSTED(language, cause=cause(error, mask))
    except asyncssh.PermissionDenied:
        why = say.LOGIN_REJECTED(language, user=target.user)
    except (asyncssh.Error, OSError, ValueError) as error:
        why = say.HOST_NOT_REACHED(language, address=address(target), cause=cause(error, mask))
    raise NotConnected(why)


def _host_key_algorithms(trust: Trust) -> list[str]:
    """List the trusted key types first.

    The others follow, so that a host key of another type can be shown in the error.
    """
    hosts, authorities, _ = trust
    usual = get_default_public_key_algs()
    pinned = [each for key in hosts for each in key.sig_algorithms if each in usual]
    certified = get_default_certificate_algs() if authorities else []
    return [each.decode() for each in dict.fromkeys([*certified, *pinned, *usual])]


async def _agent_keys(target: Target, stack: AsyncExitStack) -> list[SSHKeyPair]:
    path = os.environ.get("SSH_AUTH_SOCK")
    if not (target.agent and path):
        return []
    keys: list[SSHKeyPair] = []
    with suppress(OSError, ValueError, asyncssh.Error):  # A `key_file` may still work.
        agent = await stack.enter_async_context(asyncssh.connect_agent(path))
        keys += await agent.get_keys()
    if certificate := await asyncio.to_thread(own_certificate, target):
        for key in keys:
            if key.key_public_data == certificate.key.public_data:
                key.set_certificate(certificate)
    return keys
