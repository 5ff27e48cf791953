"""Open alerts on the dashboard, from a real database."""

from dataclasses import replace

from kit.configs import MATRIX
from kit.dashboard import watching

from mxfleet.core.values.incident import Event, Incident
from mxfleet.store.database import open_database
from mxfleet.store.inbox import Inbox


async def test_the_menu_and_the_agents_page_count_the_open_alerts(configs):
    for name in ("ops", "quiet"):
        configs.write(f"agents/{name}/config.yaml", MATRIX.replace("@ops", f"@{name}"))
    firing = Incident("a", "in", "!room", "k", "T", "", (), events=(Event("fired", 1),))
    silenced = replace(firing, id="b", silence=Event("silenced", 2))
    every = [firing, silenced, replace(firing, id="c", resolved_at=1)]
    async with open_database(configs.folder / "data") as database:
        await Inbox(database, "ops", "matrix").add([], {}, 1, incidents=every)
    async with watching(configs.folder) as board:
        await board.shows("2 open alerts: 1 firing, 0 acknowledged, 1 silenced · ops ")
        await board.press("1", "enter")
        await board.shows("2 open alerts: 1 firing, 0 acknowledged, 1 silenced  ")
