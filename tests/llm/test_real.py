"""A real model on a real Ollama, which serves all four APIs."""

import pytest
from kit.asking import QUESTION, ask
from kit.models import APIS, config_for
from kit.ollama import MODEL

from mxfleet.core.values.llm import Stop
from mxfleet.core.values.settings import ModelSettings
from mxfleet.llm.endpoint import Endpoint


def settings(api, url, name=MODEL):
    # On OpenAI's paths, Ollama puts a temperature of 1 in place of the model's own.
    options = {"temperature": 0} if api in ("chat", "responses") else {}
    limits = {"context_window": 2048, "max_output_tokens": 64, "idle_timeout": 200}
    return ModelSettings(**config_for(api, url, name), **limits, options=options)


@pytest.mark.parametrize("api", APIS)
async def test_a_tool_call_is_made_and_its_result_used(chain, ollama, api):
    model = chain(settings(api, ollama))
    first = await ask(model)
    assert first.end == Stop()
    assert first.calls == [("current_time", {"timezone": "Europe/Madrid"})]
    second = await ask(model, QUESTION, *first.step("17:42"))
    assert second.end == Stop()
    assert "42" in second.text
    assert second.usage[0].input > 0 and second.usage[0].output > 0


@pytest.mark.parametrize("api", APIS)
async def test_a_model_that_is_not_there_is_named(chain, ollama, api):
    heard = await ask(chain(settings(api, ollama, "absent")))
    assert "`absent`" in heard.end.why and "`model`" in heard.end.why
    assert not heard.usage


async def test_ollama_is_asked_whether_its_model_sees(http, ollama):
    assert await Endpoint(settings("ollama", ollama), http).vision() is False
    assert await Endpoint(settings("ollama", ollama, "absent"), http).vision() is None
