"""Runs a command's asynchronous work, and turns expected errors into exit codes."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, TypeVar

from mxfleet.cli.options import FAILURE, USAGE_ERROR, fail
from mxfleet.fleet.admin.errors import ControlError

if TYPE_CHECKING:
    from mxfleet.config import Fleet
    from mxfleet.store.database import Database

T = TypeVar("T")


def run_async(work: Coroutine[None, None, T]) -> T:
    """Run the work in a new event loop. Exit with the message of a store or control error."""
    import asyncio

    from mxfleet.store.errors import StoreError

    try:
        return asyncio.run(work)
    except StoreError as error:
        fail(str(error), FAILURE)
    except ControlError as error:
        fail(str(error), USAGE_ERROR if error.usage_error else FAILURE)


def with_database(fleet: "Fleet", work: Callable[["Database"], Awaitable[T]]) -> T:
    """Run the work with the fleet's database open. This is safe while a launcher runs."""
    from mxfleet.store.database import open_database

    async def opened() -> T:
        async with open_database(fleet.data, fleet.postgres) as database:
            return await work(database)

    return run_async(opened())
