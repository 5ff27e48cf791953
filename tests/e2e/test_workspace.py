"""An agent with a workspace, in Matrix."""

import pytest
from kit.fleet import request

BLOCK = "**shop/tax.py**\n```python\nRATE = 21\n```"


@pytest.fixture
def coder(fleet, model):
    async def start(script, **workspace):
        llm = await model(script, "ollama")
        fleet.write("repo/shop/invoice.py", "def invoice_total(): ...\n")
        fleet.write("repo/shop/avatar.py", "def resize_avatar(): ...\n")
        workspace = {"repos": {"shop": "../../repo"}} | workspace
        agent = await fleet.agent("coder", llm={"primary": llm.config}, workspace=workspace)
        fleet.start()
        return agent, llm

    return start


async def test_an_offer_survives_a_crash_and_is_void_once_the_file_changes(fleet, coder, people):
    agent, _ = await coder(BLOCK, writable=True)
    room, file = await (await people("ana")).dm(agent), fleet.folder / "repo/shop/tax.py"
    code = await request(room, "add tax")
    fleet.kill()
    fleet.start()
    await room.ask(f"!approve {code}", "Saved")
    assert file.read_text() == "RATE = 21\n"
    file.write_text("RATE = 10\n")
    code = await request(room, "again")
    file.write_text("RATE = 4\n")
    await room.ask(f"!approve {code}", "Refused.*changed")
    assert file.read_text() == "RATE = 4\n"


async def test_someone_outside_its_users_gets_nothing_of_the_repo(coder, people):
    ana, bo = await people("ana"), await people("bo")
    agent, llm = await coder("An answer.", users=[ana.id], writable=True)
    hers, his = await ana.dm(agent), await bo.dm(agent)
    await hers.ask("!read shop/invoice.py", "def invoice_total")
    await his.ask("!read shop/invoice.py", "Refused")
    assert "!read" not in (await his.ask("!help", "!ping")).text
    await his.ask("what is in the repo?", "An answer")
    await hers.ask("what is in the repo?", "An answer")
    assert ["invoice" in seen.question for seen in llm.seen] == [False, True]
    assert not llm.seen[0].tools


async def test_a_plan_reuses_what_was_found_until_a_reset(coder, people):
    agent, llm = await coder("1. Mend it.")
    room = await (await people("ana")).dm(agent)
    await room.ask("!find the invoice total is wrong", "shop/invoice.py")
    asked = len(llm.seen)
    await room.ask("!plan", "Mend it")
    (planning,) = llm.seen[asked:]
    assert planning.question.index("### shop/invoice.py") < planning.question.index("avatar")
    await room.ask("!reset", "forgotten")
    await room.ask("!plan", "Refused")
