"""The demo's own instructions and hints. None of them is shown as if an agent had said it."""

import re

from mxfleet.core.values.journal import Requested
from mxfleet.demo.alert import HOST
from mxfleet.demo.model import ModelChoice
from mxfleet.demo.setup import COLLEAGUE, YOU, Demo, Room
from mxfleet.demo.web import TYPO

COMMANDS = f"""/ops /assistant /coder   your direct chat with that agent
/room                    a room with ops and your colleague {COLLEAGUE}, for approvals
/{YOU} /{COLLEAGUE}                 type as that person
/rollout                 a deploy that fails, rolls back and resumes
/alert                   an alert that pages you, from !ack to its timeline
/login                   the login for Element
/help                    this list
/quit                    stop, and delete everything; so does Ctrl-D"""

ROLLOUT = """The hosts web1, web2 and web3 have the tag web, and run v1 of an app. Type:
  !break web2      put a typo in its settings, which the next version will read
  !deploy web v2   approve it, and watch web2 fail its check and roll back
  !app web         see what each host runs
  !fix web2        correct the typo
  !resume CODE     approve it, and watch web2 and web3 get v2"""

ALERT = f"""The app on {HOST} is down. Its alert came through the webhook. Type:
  !ack on it      take it, or {COLLEAGUE.title()} is paged after a minute
  !status         see who has it
  !restart {HOST}   fix it, and watch the alert resolve
  !timeline       read what happened"""
ALERT_FIRING = f"The alert is still firing. Fix it with !restart {HOST}."
ALERT_RESOLVED = (
    f"{HOST} is healthy again, so the alert has resolved. In /room, !timeline tells the story."
)

NO_MODEL = (
    "To add a model, start the demo again with --model PROVIDER:NAME, such as\n"
    "--model ollama:qwen2.5:7b. The other providers are anthropic and openai."
)
IGNORED = "In a shared room, ops answers its commands (!help) and lines that start with @ops."
NOT_RECEIVED = "The agent has not received that message. Its log is {log}"
TOO_LONG = "Not sent: the limit for a Matrix message is about 40,000 bytes. Send less at a time."

ROOM_HINTS = {
    "ops": "You are in a direct chat with ops. Try !ping, !help or !uptime demo.\n"
    "To deploy to three hosts, type /rollout. To be paged, type /alert.",
    "assistant": "You are in a direct chat with assistant. Try !help, or ask it something.",
    "coder": "You are in a direct chat with coder. Try !epoch 1700000000, from its plugin.",
    "room": f"{YOU.title()}, {COLLEAGUE.title()} and ops are here. "
    "Ask for something that needs a second person:\n  !maintenance demo on",
}


def login(demo: Demo) -> str:
    """Explain how to join the demo from Element."""
    return f"""To join from Element, on this machine:
  Homeserver    {demo.synapse.url}
  User          {demo.login.user_id}
  Password      {demo.login.password}
  Recovery key  {demo.recovery_key}
  Verify the session with that key, or ops will refuse its commands."""


def welcome(demo: Demo, model: ModelChoice | None) -> str:
    """Return the text that is shown when the demo is ready."""
    about_model = (
        f"The model is {model.label}." if model else "There is no model: --model adds one."
    )
    return f"""
You are {demo.login.user_id}, and every chat is end-to-end encrypted.
{about_model}
Configs and log, until you quit: {demo.launcher.fleet.folder}

{login(demo)}

{COMMANDS}

{ROOM_HINTS["ops"]}"""


def how_to_resume(message: str) -> str | None:
    """Explain what to type next, if this message reports a deploy that failed on the typo."""
    resume = re.search(r"!resume \w+", message)
    if not (resume and TYPO in message):
        return None
    return f"See the hosts, correct the typo, and continue:\n  !app web\n  !fix web\n  {resume[0]}"


def how_to_approve(room: Room, requester: str, request: Requested) -> str:
    """Explain how to approve a request in the demo."""
    approve = f"!approve {request.code}"
    if not request.approval.count:
        return f"As {requester}, send {approve} to let it run."
    if room.direct:
        return f"{COLLEAGUE.title()} is not in this chat to approve it. Type /room, and ask there."
    other = COLLEAGUE if requester == YOU else YOU
    return (
        f"Nobody can approve their own request. Become {other.title()}, then approve it:\n"
        f"  /{other}\n  {approve}"
    )
