import pytest
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.core.text import markdown
from mxfleet.core.text.code_blocks import NamedBlock, named_blocks

FORMS = [
    "```python:{name}\n{code}```",
    "```python {name}\n{code}```",
    '```python title="{name}"\n{code}```',
    "**{name}**\n```python\n{code}```",
    "**`{name}`:**\n\n```\n{code}```",
    "### **{name}**\n~~~python\n{code}~~~",
    "`{name}`:\n```python\n{code}```",
    "Save this as `{name}`:\n```python\n{code}```",
    "**{name}** (new file):\n```python\n{code}```",
    "**1. {name}**\n```python\n{code}```",
    "File: `{name}` - the helper\n```python\n{code}```",
    'File: "{name}".\n```python\n{code}```',
    "File: {name}\n```python\n{code}```",
    "**Archivo:** `{name}`\n```python\n{code}```",
]
NAMES = ["a.py", "pkg/__init__.py", "Makefile", "bin/run", "../out.sh", ".gitignore"]
NAMES += ["app/(shop)/[id].tsx", "notas/2026 - año nuevo.md"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", NAMES)
def test_every_form_names_its_file(form, name):
    block = form.format(name=name, code="x = 1\n")
    answer = f"Here it is.\n\n{block}\n\nDone."
    assert named_blocks(answer) == [NamedBlock(name, "x = 1\n")]


@pytest.mark.parametrize(
    "answer",
    [
        "```python\nx\n```",
        "**Example**\n```python\nx\n```",
        "**Output:**\n```\nx\n```",
        "Use `os.path.join`:\n```python\nx\n```",
        "**Input/Output**\n```\nx\n```",
        "**Node.js**\n```js\nx\n```",
        "**Update README.md**\n```\nx\n```",
        "File: see the code below\n```\nx\n```",
        "```python:a.py:10-20\nan excerpt\n```",
        "**a.py**\n```diff\n-x\n+y\n```",
        "**v1.2**\n```\nx\n```",
        "```js {1,3}\nx\n```",
        "**a.py**\nSome words between.\n```python\nx\n```",
        "```python:a.py\nnever closed",
        "````\n```python:a.py\nan example of the form\n```\n````",
    ],
)
def test_other_blocks_name_none(answer):
    assert named_blocks(answer) == []


def test_a_name_counts_for_one_block():
    answer = "**a.py**\n```\none\n```\n```\ntwo\n```\n1. `b.py`:\n   ```\n    three\n   ```"
    assert named_blocks(answer) == [NamedBlock("a.py", "one\n"), NamedBlock("b.py", " three\n")]


def test_a_block_may_open_a_list_item():
    answer = "- ```py:a.py\n  one\n  ```\n\n```py:b.py\ntwo\n```"
    assert named_blocks(answer) == [NamedBlock("a.py", "one\n"), NamedBlock("b.py", "two\n")]


def test_a_readme_keeps_its_examples():
    readme = "# Use\n```sh\nmake\n```\nThe end.\n"
    assert named_blocks(f"```md:README.md\n{readme}```") == [NamedBlock("README.md", readme)]


@given(st.text("`~ :a.\n*"))
def test_any_content_comes_back_whole(content):
    assert named_blocks(markdown.block(content, "x:a.py")) == [NamedBlock("a.py", f"{content}\n")]
