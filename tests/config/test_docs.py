"""The manual's examples are sound."""

import re
from pathlib import Path

import pytest
from kit.configs import HOST_KEY

DOCS = Path(__file__).parents[2] / "docs"
VARIABLES = {
    "MATRIX_HOMESERVER": "https://example.org",
    "MATRIX_TOKEN_HELPDESK": "token",
    "WEB1_HOST_KEY": HOST_KEY,
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["configuration.md", "rules.md"])
def test_each_example_loads(configs, page):
    configs.write("agents/ops/config.yaml", "name: Ops")
    for source in blocks(page, "python"):
        configs.write("agents/ops/plugin.py", source)
    assert blocks(page, "yaml")
    for text in blocks(page, "yaml"):
        is_fleet = text.startswith("# fleet.yaml")
        configs.write("fleet.yaml" if is_fleet else "agents/ops/config.yaml", text)
        configs.agent(**VARIABLES)
