"""The dashboard under Textual's pilot, read from the screen as a person would.

async with watching(folder) as board:
    await board.press("1")
    await board.shows("ops +running")
"""

import re
from contextlib import asynccontextmanager

from kit.person import eventually


class Board:
    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def shows(self, pattern):
        def wanted():
            return f"{pattern!r}, and saw\n{self.text}"

        return await eventually(lambda: re.search(pattern, self.text), wanted)

    async def drops(self, pattern):
        await eventually(lambda: not re.search(pattern, self.text), lambda: self.text)


@asynccontextmanager
async def watching(folder):
    from mxfleet.dashboard.app import Dashboard

    async with Dashboard(folder, interval=0.25).run_test(size=(80, 24)) as pilot:
        yield Board(pilot)
