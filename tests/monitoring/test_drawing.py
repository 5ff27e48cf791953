"""Pictures of awkward data, and the limits of the process that draws them."""

import asyncio
import subprocess
import sys
from io import BytesIO
from math import inf, nan

import pytest
from PIL import Image

from mxfleet.child import ChildFailed
from mxfleet.core.values.graph import Chart, Line, Window
from mxfleet.monitoring import drawing

WINDOW = Window(0, 40, 10)
BLUE = (0x00, 0x72, 0xB2)


def chart(*values, name="a"):
    return Chart(name, WINDOW, (Line(name, [(10 * at, v) for at, v in enumerate(values)]),))


@pytest.mark.parametrize(
    "values", [[1], [0, 0], [nan, 1, inf, -inf], [1.7e308, -1.7e308], [5e-324], [8e15, 8e15 + 1]]
)
def test_any_finite_value_leaves_a_mark(values):
    from mxfleet.monitoring.plot import plot

    above_the_legend = Image.open(BytesIO(plot(chart(*values)).png)).crop((0, 0, 800, 460))
    assert BLUE in {colour for _, colour in above_the_legend.convert("RGB").getcolors(2**20)}


@pytest.mark.parametrize(
    ("name", "unreadable"), [("$\\frac{a$ Москва", ()), ("東京", (0,)), ("long" * 70, (0,))]
)
def test_a_name_is_drawn_as_text_or_reported(name, unreadable):
    from mxfleet.monitoring.plot import plot

    assert plot(chart(1, name=name)).unreadable == unreadable


async def test_drawing_needs_no_home_folder_and_has_limits(monkeypatch):
    monkeypatch.setenv("HOME", "/nonexistent")
    assert Image.open(BytesIO((await drawing.draw(chart(1))).png)).width == 800
    monkeypatch.setattr(drawing, "TIMEOUT", 0.01)
    with pytest.raises(TimeoutError):
        await drawing.draw(chart(1))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
async def test_drawing_cannot_exceed_its_memory(monkeypatch):
    monkeypatch.setattr(drawing, "MAX_MEMORY", 2**20)
    with pytest.raises(ChildFailed):
        await drawing.draw(chart(1))


def test_the_launcher_does_not_import_matplotlib():
    program = (
        "import sys, mxfleet.runtime.incidents.graphs as graphs;"
        "assert graphs.drawing.installed() and 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


async def test_only_a_few_are_drawn_at_once(monkeypatch):
    running, counts = set(), []

    async def in_child(timeout, function, chart, folder, memory):
        running.add(folder)
        await asyncio.sleep(0)
        counts.append(len(running))
        running.remove(folder)

    monkeypatch.setattr(drawing, "in_child", in_child)
    await asyncio.gather(*(drawing.draw(chart(1)) for _ in range(10)))
    assert len(counts) == 10 and max(counts) == drawing.AT_ONCE
