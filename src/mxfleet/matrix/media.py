"""Uploads files to the homeserver and downloads them."""

import asyncio
import json
import math
import re
from contextlib import suppress
from functools import partial

import structlog
from mautrix.crypto.attachments import decrypt_attachment, encrypt_attachment
from mautrix.errors import DecryptionError

from mxfleet.core.ports import Undeliverable
from mxfleet.core.values import pictures
from mxfleet.core.values.messages import File
from mxfleet.matrix.api import Api, Refused, path
from mxfleet.matrix.fields import Json, mapping, text

log = structlog.get_logger()

TIMEOUT = 120.0
_MXC = re.compile(r"mxc://([A-Za-z0-9.:\[\]-]+)/([A-Za-z0-9_-]+)")
_MEDIA, _CLIENT_MEDIA = "/_matrix/media/v3", "/_matrix/client/v1/media"
_SMALL = 2**20  # Bytes. Up to this size, a file is uploaded without asking for the limit.


async def upload(api: Api, file: File, *, encrypt: bool) -> Json:
    """Upload a file, and return the content of a message that links to it."""
    data, secret = file.data, None
    # Asking first matters, because a server may drop the connection, which looks like an outage.
    if len(data) > _SMALL and len(data) > (limit := await _upload_limit(api)):
        raise Undeliverable(f"{file.name} is over the homeserver's upload limit of {limit} bytes")
    if encrypt:
        data, secret = await asyncio.to_thread(encrypt_attachment, data)
    where = path("upload", under=_MEDIA)
    media_type = "application/octet-stream" if encrypt else file.media_type
    attempt = partial(api.once, "POST", where, data, timeout=TIMEOUT, media_type=media_type)
    try:
        stored = await api.retry_until_answered(attempt)
    except Refused as error:
        raise Undeliverable(f"the homeserver does not take {file.name}: {error}") from None
    url = {"url": text(stored, "content_uri")}
    info: Json = {"mimetype": file.media_type, "size": len(file.data)}
    if size := pictures.dimensions(file.data):
        info |= {"w": size[0], "h": size[1]}
    return {
        "msgtype": "m.image" if file.media_type.startswith("image/") else "m.file",
        "body": file.name,
        "filename": file.name,
        "info": info,
        "m.mentions": {},
        **({"file": secret.serialize() | url} if secret else url),
    }


async def _upload_limit(api: Api) -> float:
    for under in (_CLIENT_MEDIA, _MEDIA):
        with suppress(Refused):
            attempt = partial(api.once, "GET", path("config", under=under))
            config = await api.retry_until_answered(attempt)
            limit = config.get("m.upload.size") if isinstance(config, dict) else None
            return limit if isinstance(limit, int) and limit > 0 else math.inf
    return math.inf


def source_of(content: Json) -> str:
    """Serialize the parts of a message that `download` needs."""
    file = mapping(content, "file")
    source = {"url": text(file, "url") or text(content, "url")}
    if file:
        source |= {
            "key": text(file, "key", "k"),
            "iv": text(file, "iv"),
            "sha256": text(file, "hashes", "sha256"),
        }
    return json.dumps(source)


async def download(api: Api, source: str, max_bytes: int) -> bytes | None:
    """Download and decrypt a file. Return None if it is unavailable or too large.

    The request always goes to our own homeserver, whatever address the sender gave.
    """
    about = json.loads(source)
    if not (address := _MXC.fullmatch(about["url"])):
        return None
    try:
        # Limit the retries, because the file's origin server may be gone permanently.
        async with asyncio.timeout(TIMEOUT):
            data = await api.retry_until_answered(lambda: _fetch(api, address, max_bytes))
        if data is None or "key" not in about:
            return data
        secret = about["key"], about["sha256"], about["iv"]
        return bytes(await asyncio.to_thread(decrypt_attachment, data, *secret))
    except (Refused, TimeoutError, DecryptionError, ValueError) as error:
        log.info("a file cannot be had", why=str(error) or type(error).__name__)
        return None


async def _fetch(api: Api, address: re.Match[str], max_bytes: int) -> bytes | None:
    try:
        where = path("download", *address.groups(), under=_CLIENT_MEDIA)
        return await _read(api, where, max_bytes)
    except Refused as error:
        if error.code != "M_UNRECOGNIZED":
            raise
    return await _read(api, path("download", *address.groups(), under=_MEDIA), max_bytes)


async def _read(api: Api, where: str, max_bytes: int) -> bytes | None:
    data = bytearray()
    async with api.stream("GET", where, timeout=TIMEOUT, redirects=True) as response:
        async for chunk in response.content.iter_chunked(2**16):
            data += chunk
            if len(data) > max_bytes:
                return None
    return bytes(data)
