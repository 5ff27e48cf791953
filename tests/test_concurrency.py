import asyncio
from itertools import islice

import pytest

from mxfleet.concurrency import Interruption, backoff, retry, until_cancelled


async def test_work_ends_by_its_result_the_timeout_or_the_event():
    event = asyncio.Event()
    assert await until_cancelled(event, asyncio.sleep(0, "done")) == "done"
    assert await until_cancelled(event, asyncio.sleep(60), timeout=0.01) is Interruption.TIMEOUT
    event.set()
    assert await until_cancelled(event, asyncio.sleep(0, "done")) is Interruption.CANCEL
    assert await until_cancelled(event, asyncio.sleep(0.01, "tidied"), grace=60) == "tidied"


async def test_retry_raises_the_last_error_once_its_pauses_are_used_up():
    errors, seen = iter([KeyError(1), KeyError(2), KeyError(3)]), []

    async def attempt():
        raise next(errors)

    with pytest.raises(KeyError, match="3"):
        await retry(attempt, KeyError, [0, 0], seen.append)
    assert [error.args for error in seen] == [(1,), (2,)]


def test_pauses_double_up_to_their_limit():
    assert list(islice(backoff(1, 5), 5)) == [1, 2, 4, 5, 5]
