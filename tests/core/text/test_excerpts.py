import pytest

from mxfleet.core.text.code_blocks import named_blocks
from mxfleet.core.text.excerpts import is_excerpt

FILE = "".join(f"def f{n}():\n    return {n}\n" for n in range(40))


def is_offered(label, code, file):
    blocks = named_blocks(f"{label}\n```python\n{code}```")
    return any(not is_excerpt(block.content, file, block.claim) for block in blocks)


@pytest.mark.parametrize(
    ("label", "code", "file"),
    [
        ("The bug is in `a.py`:", "    return 7\n", FILE),
        ("The bug is in `a.py`:", "    return 7\n", ""),
        ("Try this in `a.py`:", "x = 1\n", FILE),
        ("**a.py**", "def f7():\n    return 7\n", FILE),
        ("File: a.py", "def f7(x):\n    return 8\n", FILE),
        ("**a.py**", f"{FILE}# ... more\n", FILE),
        ("Here is the full `a.py`:", "x = 1\n# The rest of the file is the same\n", FILE),
        ("**a.py** (lines 3-4)", "x = 1\n", FILE),
        ("Add this to `a.py`:", "x = 1\ny = 2\n", "z = 3\n"),
        ("**a.py**", "15: def f7():\n16:     return 7\n", FILE),
    ],
)
def test_an_excerpt_is_not_offered(label, code, file):
    assert not is_offered(label, code, file)


@pytest.mark.parametrize(
    ("label", "code", "file"),
    [
        ("**a.py**", "x = 1\n", ""),
        ("Add this to `a.py`:", "x = 1\n", ""),
        ("I wrote `a.py`:", "def f():\n    ...\n", ""),
        ("I fixed `a.py`:", FILE.replace("return 7", "return 8"), FILE),
        ("**a.py**", FILE.replace("def f39():\n    return 39\n", ""), FILE),
        ("**a.py**", "print('rewritten')\n", FILE),
        ("Here is the whole file `a.py`:", "def f7():\n    return 7\n", FILE),
        ("`a.py`:", "x = 2\n", "x = 1\n"),
    ],
)
def test_a_whole_file_is_offered(label, code, file):
    assert is_offered(label, code, file)
