"""Series from Prometheus, and the chart that is drawn from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, isfinite


@dataclass(frozen=True)
class Window:
    """A time range that is sampled every `step` seconds, including at both ends."""

    start: float
    end: float
    step: int

    @staticmethod
    def ending(end: float, seconds: float, steps: int) -> "Window":
        """At least the last `seconds`, in at most `steps` steps. The last sample is at `end`."""
        step, end = max(1, ceil(seconds / steps)), round(end, 3)
        return Window(end - step * max(1, ceil(seconds / step)), end, step)


@dataclass(frozen=True)
class Series:
    """One series of a query's result."""

    labels: Mapping[str, str]  # Exactly as they were sent, so mask them before they are shown.
    points: Sequence[tuple[float, float]]  # Times and values, which may be NaN or infinite.

    @property
    def finite(self) -> list[float]:
        """The values that can be drawn."""
        return [value for _, value in self.points if isfinite(value)]


@dataclass(frozen=True)
class Line:
    """A series with its name in the legend."""

    name: str
    points: Sequence[tuple[float, float]]
    own: bool = False  # It belongs to the alert, so it is drawn thicker.


@dataclass(frozen=True)
class Mark:
    """A straight line across a chart, with its name in the legend."""

    at: float
    name: str


@dataclass(frozen=True)
class Chart:
    """Everything in a picture. Its texts are plain, masked and in the agent's language."""

    title: str
    window: Window
    lines: tuple[Line, ...] = ()
    threshold: Mark | None = None
    start: Mark | None = None
    notes: tuple[str, ...] = ()
    empty: str = ""  # Shown in the middle if there is nothing to draw.


@dataclass(frozen=True)
class Picture:
    """A drawn chart."""

    png: bytes
    unreadable: tuple[int, ...] = ()  # The lines whose names were cut, or that the font lacks.
