import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mxfleet.config.disabling import disable, disabled


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("enabled: true  # why\nname: É\n", "enabled: false  # why\nname: É\n"),
        ("'enabled': ${ON:-true}\r\n", "'enabled': false\r\n"),
        ("enabled:\nname: A\n", "enabled: false\nname: A\n"),
        ("enabled: >-\n  true\nname: A\n", "enabled: false\nname: A\n"),
        ("a: &on true\nenabled: *on\n", "a: &on true\nenabled: false\n"),
        ("# top\r\n---\r\n  name: A", "# top\r\n---\r\n  enabled: false\r\n  name: A"),
        ("m:\n  enabled: true\n", "enabled: false\nm:\n  enabled: true\n"),
        ("m: |\n  enabled: true\n", "enabled: false\nm: |\n  enabled: true\n"),
        ('{"name": "A"}', '{"enabled": false, "name": "A"}'),
        ("rules: [open\nenabled: true # why\n", "rules: [open\nenabled: false # why\n"),
        ("rules: [open\n", "enabled: false\nrules: [open\n"),
    ],
)
def test_only_the_one_value_changes(before, after):
    assert disabled(before) == after


KEYS = st.sampled_from(["enabled", "name", "matrix"])
VALUES = st.none() | st.booleans() | st.text(max_size=9) | st.dictionaries(KEYS, st.booleans())


@given(st.dictionaries(KEYS, VALUES), st.booleans(), st.sampled_from([None, '"', "|"]))
def test_any_layout_keeps_its_meaning(config, flow, style):
    text = yaml.safe_dump(config, default_flow_style=flow, default_style=style, allow_unicode=True)
    assert yaml.safe_load(disabled(text)) == yaml.safe_load(text) | {"enabled": False}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_keeps_its_encoding_its_mode_and_its_link(tmp_path, encoding):
    (real := tmp_path / "real.yaml").write_text("name: É\n", encoding)
    real.chmod(0o640)
    (tmp_path / "agents/ops").mkdir(parents=True)
    (tmp_path / "agents/ops/config.yaml").symlink_to(real)
    disable(tmp_path, "ops")
    assert real.read_bytes() == "enabled: false\nname: É\n".encode(encoding)
    assert real.stat().st_mode & 0o777 == 0o640
