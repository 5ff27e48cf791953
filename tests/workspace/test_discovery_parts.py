import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit.trees import SHOP

from mxfleet.child import in_child
from mxfleet.core.llm.context_window import request_size
from mxfleet.core.text.mask import Mask
from mxfleet.workspace.discovery import excerpts, paths, patterns, questions
from mxfleet.workspace.listing import list_files

SHOWN = ["a/b.py", "Makefile", "my notes/to do.md"]


@pytest.mark.parametrize(
    ("answer", "chosen"),
    [
        ("a/b.py\nMakefile\na/b.py", ["a/b.py", "Makefile"]),
        ("These matter:\n1. `a/b.py` - the sum\n2. **my notes/to do.md**: x", SHOWN[::2]),
        ('```json\n{"files": [{"path": "a/b.py"}, "c/new.py"]}\n```', ["a/b.py", "c/new.py"]),
        ("a/b.pyx", ["a/b.pyx"]),
        ("None.", []),
        ("[]", []),
        ("", None),
        ("As a language model, I like a/b.py.", None),
        ("### a/b.py\n```\nimport x\nx = 1\ny = 2\nz = 3\n```", None),
        ("[" * 2000, None),
    ],
)
def test_a_choice_is_read_however_it_is_dressed(answer, chosen):
    assert questions.read_choice(answer, SHOWN) == chosen


def test_to_repeat_the_list_is_no_choice():
    shown = [f"{number}.py" for number in range(30)]
    assert questions.read_choice("\n".join(shown), shown) is None


@pytest.mark.parametrize(
    "answer", ["a\\w+b\nvat|tax", '["a\\\\w+b", "vat|tax"]', "```\n- `a\\w+b`\n2. r'vat|tax',\n```"]
)
def test_patterns_are_read_however_they_are_dressed(answer):
    assert questions.read_patterns(answer) == [r"a\w+b", "vat|tax"]


def test_the_prompt_s_own_example_is_no_pattern():
    example = questions.for_patterns("x", (), (), 2000).system.partition("answer:\n")[2]
    assert example and questions.read_patterns(example) == []


@given(st.text() | st.text('ab./\\`*"[]{}:,\n -1'))
def test_any_answer_can_be_read(answer):
    read = [*questions.read_patterns(answer), *(questions.read_choice(answer, SHOWN) or ())]
    assert all(each.isprintable() for each in read)
    assert len(read) <= questions.MAX_PATTERNS + questions.MAX_CHOSEN


async def test_bad_patterns_are_discarded_and_the_good_ones_still_count(tree):
    repo = tree.write(SHOP | {"a.txt": "a" * 100 + "!"}).repo()
    written = ["(a+)+$", "(((", ".*", r"\w", "a{99999999999}", "zebra", "vat_?rate", r"avatar\.py$"]
    scores, useful = await in_child(60, patterns.matches, repo, list_files(repo), written)
    assert useful == written[-2:] and list(scores) == ["shop/avatar.py", "shop/levy.py"]


@pytest.mark.parametrize("window", [600, 1536, 12_000, 200_000])
def test_batches_hold_at_most_100_files_and_fit_the_window(tree, window):
    text = "".join(f"line {n} 合計\n" for n in range(100)) + "the invoice total\n"
    repo, task = tree.write({f"{n}.py": text for n in range(150)}).repo(), "invoice total " * 500
    room = questions.tokens_for_files(task, window)
    batches = excerpts.batches(repo, list_files(repo), task, room, Mask())
    assert batches and (window < 200_000 or list(map(len, batches)) == [100, 50])
    for batch in batches:
        assert request_size(questions.for_files(task, batch.values(), window)) <= window
        assert all("the invoice total" in excerpt for excerpt in batch.values())
    assert request_size(questions.for_patterns(task, ["."], ["x" * 99] * 99, window)) <= window


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("shop/money.py", "shop/money.py"),
        ("./Shop\\Money.py", "shop/money.py"),
        ("/home/me/shop/money.py", "shop/money.py"),
        ("lib/levy.py", "shop/levy.py"),
        ("shop/invoices.py", "shop/invoice.py"),
        ("money.py", ""),
        ("shop/refund.py", ""),
        ("shop/avatar.py", ""),
        (".env", ""),
        ("../../etc/passwd", ""),
    ],
)
def test_a_path_is_corrected_only_to_one_listed_file_that_is_still_there(tree, said, meant):
    repo = tree.write(SHOP | {"old/money.py": "", ".env": "x"}).repo()
    files = list_files(repo)
    (tree.root / "shop/avatar.py").unlink()
    assert paths.checked(repo, files, [said], 20) == {said: meant}
