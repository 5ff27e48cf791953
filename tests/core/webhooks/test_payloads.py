"""What a payload may choose in a webhook's actions."""

import pytest
from kit.values import policy

from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Webhook
from mxfleet.core.values.tool_calls import ToolCall
from mxfleet.core.webhooks.payloads import Delivery


@pytest.mark.parametrize(
    ("template", "value", "hosts"),
    [
        ("{on}", "web", 2),
        ("{on},db1", "web1", 2),
        ("{on}*", "web", 2),
        ("{on}", "*", 0),
        ("{on}", "web1,db1", 0),
        ("web{on}", "[12]", 0),
    ],
)
def test_only_the_operator_writes_lists_and_globs(template, value, hosts):
    call = ToolCall("ssh", {"name": "note", "target": template, "args": {"word": "{on}"}})
    hook = Webhook("in", "json", (), "!room", do=(call,))
    (filled,) = Delivery(hook, "!room", 0, "en", Mask()).actions({"on": value}, "")
    assert len(policy().hosts(filled.arguments["target"])) == hosts
    assert filled.arguments["args"] == {"word": value}
