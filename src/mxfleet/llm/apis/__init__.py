"""One module for each API, which builds request bodies and reads events. None does IO."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from mxfleet.core.values.settings import ModelSettings
from mxfleet.core.values.tool_calls import Json
from mxfleet.llm.answer import Answer
from mxfleet.llm.apis import chat, messages, ollama, responses
from mxfleet.llm.prompt import Prompt


@dataclass(frozen=True)
class Api:
    """How to talk to one API."""

    path: str
    body: Callable[[ModelSettings, Prompt], dict[str, Any]]
    # A reader records each event in the answer, and returns the text that the event adds.
    reader: Callable[[Answer], Callable[[Json], str]]


def api_of(settings: ModelSettings) -> Api:
    """Choose the API for a model. OpenAI-compatible servers default to Chat Completions."""
    match settings.provider:
        case "anthropic":
            return Api("/v1/messages", messages.body, messages.Reader)
        case "ollama":
            return Api("/api/chat", ollama.body, lambda answer: partial(ollama.read, answer))
        case "openai":
            if (settings.api or ("chat" if settings.base_url else "responses")) == "chat":
                return Api("/chat/completions", chat.body, chat.Reader)
            return Api("/responses", responses.body, lambda answer: partial(responses.read, answer))
