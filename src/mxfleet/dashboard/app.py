"""The Textual app. It holds the model, updates it with each message, and redraws it."""

import asyncio
import signal
import time
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widget import Widget
from textual.widgets import Static

from mxfleet.dashboard import frame, pages
from mxfleet.dashboard.adapter import Adapter
from mxfleet.dashboard.intents import FollowLog, Intent, Quit
from mxfleet.dashboard.messages import KeyPressed, Message, Resized
from mxfleet.dashboard.model import Model
from mxfleet.dashboard.update import update


class Pane(Widget):
    """The widget that shows the current page."""

    model = Model()

    def render(self) -> Text:
        """Draw the page at the widget's size."""
        return Text("\n").join(pages.draw(self.model, *self.size))


class Dashboard(App[None], inherit_bindings=False):
    """The dashboard for the fleet in one folder."""

    TITLE = "mxfleet"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c,ctrl+q", "interrupt", priority=True)]
    CSS = """
    Screen { layers: page dialog; overflow: hidden; }
    #tabs, #keys { height: 1; background: $panel; text-wrap: nowrap; }
    #alerts { background: $error 40%; padding: 0 1; }
    #notice { padding: 0 1; }
    Pane { height: 1fr; padding: 0 1; border: round $primary; text-wrap: nowrap; }
    Pane { border-title-color: $text; border-subtitle-color: $text; }
    Pane.stale { text-opacity: 60%; }
    #dialog { layer: dialog; align: center middle; visibility: hidden; }
    #question { visibility: visible; width: 60; max-width: 100%; padding: 1 2; }
    #question { border: heavy $error; background: $surface; }
    """

    def __init__(self, folder: Path, interval: float = 1.0) -> None:
        super().__init__()
        self.model = Model(now=time.time())
        self._adapter = Adapter(folder, self.send, interval)
        self._drawn: dict[str, Text] = {}

    def compose(self) -> ComposeResult:
        """Create the widgets, from top to bottom."""
        yield Static(id="tabs")
        yield Static(id="alerts")
        yield Pane()
        yield Static(id="notice")
        yield Static(id="keys")
        yield Container(Static(id="question"), id="dialog")

    def on_mount(self) -> None:
        """Start reading the fleet."""
        self.send(Resized(*self.size))
        self.run_worker(self._adapter.watch())

    def on_resize(self, event: events.Resize) -> None:
        """Pass the new size to the model."""
        self.send(Resized(*event.size))

    def on_key(self, event: events.Key) -> None:
        """Pass a key to the model."""
        character = event.character if event.is_printable else None
        self.send(KeyPressed(character or event.key))

    def action_interrupt(self) -> None:
        """Pass Ctrl-C or Ctrl-Q to the model, which decides when to quit."""
        self.send(KeyPressed("ctrl+c"))

    def send(self, message: Message) -> None:
        """Update the model with a message, start the resulting intents, and redraw."""
        self.model, intents = update(self.model, message)
        for intent in intents:
            self._start(intent)
        self._show(self.model)

    def _start(self, intent: Intent) -> None:
        match intent:
            case Quit():
                self.exit()
            case FollowLog(agent):
                self.workers.cancel_group(self, "log")
                if agent is not None:
                    self.run_worker(self._adapter.follow_log(agent), group="log")
            case _:
                self.run_worker(self._adapter.execute(intent))

    def _show(self, model: Model) -> None:
        if not self.screen_stack or not (panes := self.query(Pane)):  # The app starts or exits.
            return
        pane = panes.first()
        pane.model = model
        pane.border_title, pane.border_subtitle = frame.title(model), frame.subtitle(model)
        pane.set_class(model.stale, "stale").refresh()
        parts = {
            "tabs": frame.tabs(model),
            "alerts": Text("\n").join(frame.alerts(model)),
            "notice": Text("\n").join(frame.notice(model)),
            "keys": frame.keys(model),
            "question": frame.question(model),
        }
        for name, text in parts.items():
            if text != self._drawn.get(name):
                for widget in self.query(f"#{name}").results(Static):
                    self._drawn[name], widget.display = text, bool(text)
                    widget.update(text)


async def run_dashboard(folder: Path) -> int:
    """Run the dashboard and return its exit status.

    The mouse is not captured, so that an approval code or a log line can be copied.
    """
    app = Dashboard(folder)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, app.exit)
    await app.run_async(mouse=False)
    return app.return_code or 0
