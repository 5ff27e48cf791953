"""The send queue against a simulated token bucket, on a clock that jumps to the next timer."""

import asyncio
import functools
import math
import random
import selectors
from contextlib import suppress

import pytest

from mxfleet.core.values.messages import Conversation, Priority
from mxfleet.matrix.api import RateLimited, TokenRenewed, Unavailable
from mxfleet.matrix.outgoing.send_queue import SendQueue

PERSON, ALERT, BACKGROUND = Priority.PERSON, Priority.ALERT, Priority.BACKGROUND


class JumpingSelector(selectors.DefaultSelector):
    clock = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and no timer is set"
        self.clock += timeout
        return super().select(0)


def simulated(test):
    def new_loop():
        selector = JumpingSelector()
        loop = asyncio.SelectorEventLoop(selector)
        loop.time = lambda: selector.clock
        return loop

    @functools.wraps(test)
    def run(*arguments, **options):
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(test(*arguments, **options))

    return run


def now():
    return asyncio.get_running_loop().time()


class Server:
    """Limits as Synapse does. `hint` is how it says the wait: "exact", "seconds" or "none"."""

    def __init__(self, rate=0.2, burst=10, hint="exact"):
        self.rate, self.burst, self.hint = rate, burst, hint
        self.queue, self.taken, self.refused = SendQueue(), [], 0
        self._empty_at, self._random = 0.0, random.Random(1)

    async def take(self, text):
        await asyncio.sleep(self._random.uniform(0.02, 0.08))
        if self.rate:
            if (wait := self._empty_at - (self.burst - 1) / self.rate - now()) > 0:
                self.refused += 1
                await asyncio.sleep(0.5 if self.hint == "exact" else 0)
                told = {"exact": max(wait, 0.05), "seconds": math.ceil(wait), "none": 1}
                raise RateLimited(told[self.hint], hinted=self.hint != "none")
            self._empty_at = max(self._empty_at, now()) + 1 / self.rate
        self.taken.append(text)

    async def post(self, text, priority=PERSON, room="a", thread="", request=None):
        """The result is the seconds that it took."""
        began = now()
        with self.queue.join(Conversation(room, thread), priority) as ticket:
            while True:
                with suppress(Unavailable):
                    await self.queue.send(ticket, request or (lambda: self.take(text)))
                    return now() - began
                await asyncio.sleep(1)

    def start(self, *arguments, **options):
        return asyncio.create_task(self.post(*arguments, **options))

    def storm(self, count, rooms=1):
        return [self.start(n, ALERT, f"alerts{n % rooms}") for n in range(count)]

    async def preview(self):
        return await self.queue.send_if_idle(lambda: self.take("preview"))


@pytest.mark.parametrize("rooms", [1, 20])
@pytest.mark.parametrize(
    ("rate", "burst", "hint"),
    [
        *((rate, 10, hint) for rate in (0.2, 1) for hint in ("exact", "seconds", "none")),
        (0.1, 3, "exact"),
        (5, 50, "exact"),
        (5, 50, "seconds"),
    ],
)
@simulated
async def test_a_storm_goes_near_the_limit_with_few_refusals(rate, burst, hint, rooms):
    server = Server(rate, burst, hint)
    await asyncio.gather(*server.storm(500, rooms))
    assert server.refused / (500 + server.refused) < 0.1
    assert now() < (1.6 if rate > 1 and hint != "exact" else 1.05) * 500 / rate
    for room in range(rooms):
        assert [n for n in server.taken if n % rooms == room] == list(range(room, 500, rooms))


@pytest.mark.parametrize("rooms", [1, 50])
@simulated
async def test_the_default_limit_is_learned_from_one_refusal(rooms):
    server = Server()
    server.storm(500, rooms)
    await asyncio.sleep(60)
    assert (server.refused, len(server.taken)) == (1, 21)


@simulated
async def test_a_person_gets_the_next_slot_in_a_storm():
    server, pauses = Server(), random.Random(2)
    server.storm(500)
    for number in range(100):
        await asyncio.sleep(pauses.uniform(0, 12))
        assert await server.post("pong", room=f"alerts{number % 2}") < 6


@simulated
async def test_priorities_go_in_order_and_rooms_take_turns():
    server = Server(burst=1)
    await server.post("first")
    waiting = [server.start("audit", BACKGROUND)]
    await asyncio.sleep(1)
    waiting += [server.start(text, ALERT, text[0]) for text in ("a1", "a2", "a3", "b1", "b2")]
    await asyncio.sleep(1)
    await asyncio.gather(*waiting, server.post("answer"))
    assert server.taken == ["first", "answer", "a1", "b1", "a2", "b2", "a3", "audit"]


@simulated
async def test_without_a_limit_nothing_waits():
    server = Server(rate=0)
    assert max(await asyncio.gather(*(server.post(n, room=str(n)) for n in range(200)))) < 0.1
    assert max(await asyncio.gather(*server.storm(500, rooms=50))) < 1.5
    assert await server.preview()


@simulated
async def test_a_lifted_limit_is_noticed():
    server = Server()
    storm = server.storm(500)
    await asyncio.sleep(20)
    server.rate = 0
    await asyncio.gather(*storm)
    assert now() < 110


@simulated
async def test_a_refilled_burst_is_used():
    server = Server()
    await asyncio.gather(*server.storm(12))
    await asyncio.sleep(55)
    assert max(await asyncio.gather(*server.storm(10))) < 1


@simulated
async def test_stray_refusals_do_not_slow_it_without_end():
    server, calls = Server(rate=0), iter(range(1000))

    async def request():
        if next(calls) % 3 == 0:
            raise RateLimited(0.1)

    assert max([await server.post("", request=request) for _ in range(300)]) < 1.5


@simulated
async def test_a_renewed_token_is_no_limit():
    server, errors = Server(rate=0), [TokenRenewed(30)]

    async def request():
        if errors:
            raise errors.pop()

    await server.post("", request=request)
    assert await server.post("next") < 0.1


@pytest.mark.parametrize("hangs", [True, False])
@simulated
async def test_a_room_in_trouble_takes_no_slots(hangs):
    async def trouble():
        await asyncio.sleep(20 if hangs else 0.05)
        raise Unavailable

    server = Server()
    server.storm(100)
    for thread in range(50):
        server.start("", room="broken", thread=str(thread), request=trouble)
    for _ in range(10):
        await asyncio.sleep(17)
        assert await server.post("pong") < 10
    assert len(server.taken) >= 8 + now() / 5.2


@simulated
async def test_a_post_that_keeps_failing_holds_up_only_its_thread():
    async def fail():
        raise Unavailable

    server = Server(rate=0)
    server.start("", thread="bad", request=fail)
    await asyncio.sleep(0.5)
    assert await server.post("pong") < 2


@simulated
async def test_cancelled_callers_leave_the_queue():
    server = Server()
    storm = server.storm(10_000, rooms=3)
    await asyncio.sleep(2)
    assert len(server.queue) == 9990
    last = storm.pop()
    for task in random.Random(3).sample(storm, len(storm)):
        task.cancel()
    assert await last < 6
    assert (len(server.queue), server.queue.oldest, server.taken[10:]) == (0, None, [9999])


@simulated
async def test_a_preview_takes_only_a_slot_that_is_spare():
    server = Server()
    storm = server.storm(13)
    await asyncio.sleep(2)
    while len(server.queue):
        assert not await server.preview()
        await asyncio.sleep(0.3)
    await asyncio.gather(*storm)
    while not await server.preview():
        await asyncio.sleep(0.3)
    assert await server.post("final") < 0.1
