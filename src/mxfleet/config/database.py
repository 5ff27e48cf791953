"""`database` in fleet.yaml, with the secret that goes with it."""

import re
from urllib.parse import unquote

from mxfleet.config.fields import Field
from mxfleet.core.values.database import Postgres

# A bare @ or / in a password would make part of it a host's name, which errors then quote.
_URL = re.compile(r"postgres(?:ql)?://(?:[^@/\s]*@)?[^@/\s]*(?:/[^@\s]*)?")
_PASSWORD = re.compile(r"://[^:@/]*:([^@/]+)@|[?&](?:ssl)?password=([^&]+)")


def read_database(field: Field) -> Postgres | None:
    url = "" if field.node.value is None else field.text().strip()
    if not url:
        return None
    secret = field.reading.variables.get("MXFLEET_SECRET", "").strip()
    if not _URL.fullmatch(url):
        field.expected(
            "empty, for SQLite, or a URL such as postgresql://mxfleet:PASSWORD@db/mxfleet "
            "(in a password, write @ as %40, / as %2F and a space as %20)"
        )
    elif not secret:
        field.fault(
            "PostgreSQL needs MXFLEET_SECRET, under which the stored secrets are encrypted; in "
            ".env, set it to the output of `openssl rand -hex 32`, the same on every machine"
        )
    return Postgres(url, secret)


def secrets_of(postgres: Postgres | None) -> set[str]:
    if not postgres:
        return set()
    passwords = {found[1] or found[2] for found in _PASSWORD.finditer(postgres.url)}
    return {postgres.url, postgres.secret, *passwords, *map(unquote, passwords)}
