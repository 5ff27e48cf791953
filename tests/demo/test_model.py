import pytest

from mxfleet.demo.model import InvalidModel, choose_model


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":8000", "http://127.0.0.1:8000"),
        ("gpu.example.org", "http://gpu.example.org:11434"),
        ("[::]:8000", "http://[::1]:8000"),
        ("https://gpu.example.org/ollama", "https://gpu.example.org/ollama"),
    ],
)
def test_ollama_is_found_as_its_own_client_finds_it(host, url):
    choice = choose_model("ollama:qwen2.5:7b", {"OLLAMA_HOST": host})
    assert choice.variables == {"DEMO_MODEL": "qwen2.5:7b", "DEMO_BASE_URL": url}


@pytest.mark.parametrize(
    ("option", "environ", "cause"),
    [
        ("", {}, "PROVIDER:NAME"),
        ("ollama:", {}, "PROVIDER:NAME"),
        ("qwen2.5:7b", {}, "anthropic, openai, ollama"),
        ("anthropic:any", {"OPENAI_API_KEY": "other"}, "ANTHROPIC_API_KEY is not set"),
        ("openai:any", {"OPENAI_API_KEY": " "}, "OPENAI_API_KEY is not set"),
        ("ollama:any", {"OLLAMA_HOST": "host:port"}, "OLLAMA_HOST"),
    ],
)
def test_an_unusable_choice_names_its_cause(option, environ, cause):
    choice = choose_model(option, environ)
    assert isinstance(choice, InvalidModel)
    assert cause in choice.why
