"""Authenticates webhook calls by token or by signature. Every comparison takes constant time."""

import base64
import hashlib
import hmac
from collections.abc import Iterable, Mapping
from contextlib import suppress

from mxfleet.core.values.agent import Webhook
from mxfleet.core.webhooks import payloads

_MAX_GITEA_FORM = 2**17  # Bytes.

# Each holds an HMAC-SHA256 in hex, GitHub's after "sha256=".
_SIGNATURES = (
    "X-Hub-Signature-256",
    "X-Gitea-Signature",
    "X-Forgejo-Signature",
    "X-Gogs-Signature",
)


def has_token(hook: Webhook | None, headers: Mapping[str, str], query: Mapping[str, str]) -> bool:
    """Whether the call carries one of the hook's tokens. This does not need the body."""
    scheme, _, credentials = headers.get("Authorization", "").partition(" ")
    offered = [_bytes(headers.get("X-Gitlab-Token", ""))]
    if scheme.lower() == "bearer":
        offered.append(_bytes(credentials))
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            offered.append(base64.b64decode(credentials.strip(), validate=True).partition(b":")[2])
    if hook and hook.token_in_url:
        # A token has no spaces, so one here was a + that the sender did not encode.
        offered.append(_bytes(query.get("token", "").replace(" ", "+")))
    return _any_equal(offered, _tokens(hook))


def signatures(headers: Mapping[str, str]) -> list[bytes]:
    """The signatures that the call offers."""
    offered = (headers[name] for name in _SIGNATURES if headers.get(name))
    return [_bytes(each.lower().removeprefix("sha256=")) for each in offered]


def is_signed(hook: Webhook | None, offered: Iterable[bytes], body: bytes) -> bool:
    """Whether one of the hook's tokens signed the body.

    If the body is a form, GitHub signs all of it, and Gitea only the JSON in it.
    """
    # Decoding a form is slow, and the caller is not authenticated yet.
    texts = {body, payloads.unwrap(body)} if len(body) <= _MAX_GITEA_FORM else {body}
    expected = [
        hmac.new(token, signed, "sha256").hexdigest().encode()
        # Take the same time for a hook that does not exist.
        for token in _tokens(hook) or [b""]
        for signed in texts
    ]
    return _any_equal(offered, expected) and bool(_tokens(hook))


def _tokens(hook: Webhook | None) -> list[bytes]:
    return [token.encode() for token in hook.tokens if token] if hook else []


def _any_equal(offered: Iterable[bytes], expected: list[bytes]) -> bool:
    """Whether any offered value is expected. Hashes are compared, so timing reveals no length."""
    ours, theirs = ([hashlib.sha256(x).digest() for x in each] for each in (expected, offered))
    return sum(hmac.compare_digest(a, b) for a in ours for b in theirs) > 0


def _bytes(text: str) -> bytes:
    return text.strip().encode(errors="replace")
