"""The `llm` section."""

import os
from typing import Literal

from mxfleet.config import formats
from mxfleet.config.fields import Field
from mxfleet.config.files import read_text
from mxfleet.config.problems import ConfigError
from mxfleet.core.values.agent import Allowance, LlmPolicy
from mxfleet.core.values.settings import ModelSettings, Price

_Provider = Literal["anthropic", "openai", "ollama"]
_PROVIDERS: tuple[_Provider, ...] = ("anthropic", "openai", "ollama")
_APIS: tuple[Literal["responses", "chat"], ...] = ("responses", "chat")
_ALLOWANCE = ("tokens_per_day", "usd_per_day")
OLLAMA_IDLE_TIMEOUT = 180.0  # It is silent while it loads a model and reads a long prompt.


def read_llm(field: Field) -> LlmPolicy | None:
    """None without a `primary`, which leaves room for fleet.yaml to give one or not."""
    field.keys("primary", "fallback", "system_prompt_file", "max_steps", "deadline", "budget")
    primary, fallbacks = field["primary"], field["fallback"].each()
    if fallbacks and not primary:
        primary.expected("the model to try before the fallback")
    budget = field["budget"].keys(*_ALLOWANCE, "per_person")
    policy = LlmPolicy(
        models=tuple(_model(entry) for entry in (primary, *fallbacks) if entry),
        system_prompt=_prompt(field["system_prompt_file"]),
        max_steps=field["max_steps"].whole(LlmPolicy.max_steps),
        deadline=field["deadline"].duration(LlmPolicy.deadline),
        budget=_allowance(budget),
        budget_per_person=_allowance(budget["per_person"].keys(*_ALLOWANCE)),
    )
    return policy if primary else None


def _allowance(field: Field) -> Allowance:
    return Allowance(field["tokens_per_day"].whole(None, 0), field["usd_per_day"].amount(None))


def _prompt(field: Field) -> str:
    if not field:
        return ""
    path, folder = formats.existing(field), field.reading.folder
    try:
        return read_text(folder, os.path.relpath(path, folder)).strip() if field.sound else ""
    except ConfigError as error:
        field.reading.problems.extend(error.problems)
        return ""


def _model(field: Field) -> ModelSettings:
    field.keys(
        *("provider", "model", "api_key", "base_url", "api", "context_window"),
        *("max_output_tokens", "tool_calls", "vision", "price", "idle_timeout", "timeout"),
        "options",
    )
    field["provider"].required("one of anthropic, openai, ollama")
    base_url = field["base_url"]
    provider = field["provider"].choice(_PROVIDERS, _PROVIDERS[-1])
    patience = OLLAMA_IDLE_TIMEOUT if provider == "ollama" else ModelSettings.idle_timeout
    model = ModelSettings(
        provider=provider,
        model=field["model"].required("the provider's name for the model").strip(),
        api_key=formats.token(field["api_key"]),
        base_url=formats.url(base_url, "http://host:11434").rstrip("/") if base_url.text() else "",
        api=field["api"].choice(_APIS, None),
        context_window=field["context_window"].whole(None),
        max_output_tokens=field["max_output_tokens"].whole(None),
        tool_calls=field["tool_calls"].choice(("native", "text"), ModelSettings.tool_calls),
        vision=field["vision"].flag(None),
        price=_price(field["price"]) if field["price"] else None,
        idle_timeout=field["idle_timeout"].duration(patience),
        timeout=field["timeout"].duration(ModelSettings.timeout),
        options={name: entry.json() for name, entry in field["options"].entries().items()},
    )
    if model.provider != "ollama" and not model.api_key and not base_url.text() and base_url.sound:
        field["api_key"].expected(f"your key for {model.provider}")
    if model.api and model.provider != "openai" and field["provider"].sound:
        field["api"].fault("is only for provider openai; remove it")
    return model


def _price(field: Field) -> Price:
    field.keys("input", "output")
    for key in ("input", "output"):
        field[key].required("the dollars for a million tokens")
    return Price(field["input"].amount(0.0), field["output"].amount(0.0))
