"""Lets a command use the fleet's database, which it may do beside a running launcher."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from mxfleet.cli.options import FAILURE, fail

if TYPE_CHECKING:
    from mxfleet.config import Fleet
    from mxfleet.store.database import Database

T = TypeVar("T")


def with_database(fleet: "Fleet", work: Callable[["Database"], Awaitable[T]]) -> T:
    import asyncio

    from mxfleet.store.database import StoreError, open_database

    async def opened() -> T:
        async with open_database(fleet.data, fleet.postgres) as database:
            return await work(database)

    try:
        return asyncio.run(opened())
    except StoreError as error:
        fail(str(error), FAILURE)
