"""The part of `!status` that lists a room's open alerts."""

from collections.abc import Sequence

from mxfleet.core.text import markdown
from mxfleet.core.text.command_parser import one_line
from mxfleet.core.text.units import duration
from mxfleet.core.values.incident import Incident
from mxfleet.core.wording import Language
from mxfleet.core.wording import timeline as say
from mxfleet.core.wording.chat import MORE_DROPPED

MOST_ROWS = 5
LONGEST_TITLE = 60


def section(shown: Sequence[Incident], total: int, language: Language, now: float) -> str:
    """List these alerts with their state and who has them, and count the rest of `total`."""
    lines = [f"**{say.OPEN_ALERTS(language)}**"]
    for each in shown:
        if hold := each.silence or each.ack:
            state, left = say.STATE[each.state](language), duration(max(0, hold.until - now))
            detail = say.TAKEN(language, state=state, user=", ".join(hold.people), left=left)
        else:
            detail = say.UNTAKEN(language, age=duration(max(0, now - each.opened_at)))
        lines += [f"• {markdown.escape(one_line(each.title, LONGEST_TITLE))}", detail]
    if total > len(shown):
        lines.append(f"• {MORE_DROPPED(language, count=total - len(shown))}")
    return "\n".join(lines)
