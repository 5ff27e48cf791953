"""Turns `--model PROVIDER:NAME` and the provider's environment variables into a model config."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

PROVIDERS = ("anthropic", "openai", "ollama")
OLLAMA_PORT = 11434


@dataclass(frozen=True)
class ModelChoice:
    """A model config and the variables that it refers to.

    The launcher gets the variables in its environment, so the API key is never written to a file.
    """

    label: str
    config: Mapping[str, str]
    variables: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class InvalidModel:
    """Why the `--model` option cannot be used."""

    why: str


def choose_model(option: str, environ: Mapping[str, str]) -> ModelChoice | InvalidModel:
    """Build the model's config from the option and the environment, or say what is wrong."""
    provider, _, name = (part.strip() for part in option.partition(":"))
    provider = provider.lower()
    if provider not in PROVIDERS or not name:
        return InvalidModel(
            "--model takes PROVIDER:NAME, such as ollama:qwen2.5:7b. "
            f"The providers are {', '.join(PROVIDERS)}."
        )
    values = {"model": name}
    if provider == "ollama":
        try:
            values["base_url"] = _ollama_url(environ.get("OLLAMA_HOST", "").strip())
        except ValueError:
            return InvalidModel("OLLAMA_HOST is invalid. Write it as HOST:PORT or as a URL.")
    else:
        key, url = f"{provider.upper()}_API_KEY", f"{provider.upper()}_BASE_URL"
        values |= {"api_key": environ.get(key, "").strip(), "base_url": environ.get(url, "")}
        if not (values["api_key"] or values["base_url"]):
            return InvalidModel(
                f"{key} is not set. Export your key under that name, then try again."
            )
    given = {setting: value for setting, value in values.items() if value}
    return ModelChoice(
        label=f"{provider}:{name}",
        config={"provider": provider} | {each: f"${{DEMO_{each.upper()}}}" for each in given},
        variables={f"DEMO_{each.upper()}": value for each, value in given.items()},
    )


def _ollama_url(host: str) -> str:
    """Turn OLLAMA_HOST into a URL as Ollama does. Scheme, host and port are all optional."""
    address = urlsplit(host if "://" in host else f"http://{host}")
    port = address.port or (None if "://" in host else OLLAMA_PORT)
    # The variable also tells the server where to listen, which may be on all interfaces.
    name = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.hostname or "")
    name = name or address.hostname or ""
    place = (f"[{name}]" if ":" in name else name) + (f":{port}" if port else "")
    return f"{address.scheme}://{place}{address.path}"
