import io

import pytest
from dotenv import dotenv_values
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.config.env_file import with_values, write_env
from mxfleet.config.parsing.variables import read_env

VALUES = st.text("ab \t\n\r\\\"'#$={}ñ")


@given(VALUES, VALUES, VALUES)
def test_any_value_is_read_back_and_leaves_the_others(first, other, second):
    text = with_values(with_values("", {"A": first, "B": other}), {"A": second})
    assert dotenv_values(stream=io.StringIO(text), interpolate=False) == {"A": second, "B": other}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_keeps_its_form(tmp_path, encoding, newline):
    def saved(text):
        return text.replace("\n", newline).encode(encoding)

    real = tmp_path / "real"
    real.write_bytes(saved("# Año\n\nexport TOKEN='old' # Ops\nLAST=1"))
    (tmp_path / ".env").symlink_to(real)
    write_env(tmp_path, {"PASSWORD": "a b", "TOKEN": "new"}, near=["TOKEN"])
    assert real.read_bytes() == saved('# Año\n\nexport TOKEN=new # Ops\nPASSWORD="a b"\nLAST=1\n')
    assert real.stat().st_mode & 0o777 == 0o600
    assert read_env(tmp_path) == {"TOKEN": "new", "PASSWORD": "a b", "LAST": "1"}
