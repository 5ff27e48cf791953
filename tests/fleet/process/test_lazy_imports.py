import sys

from mxfleet.fleet.process.lazy_imports import import_without


def test_an_extra_is_hidden_for_one_import_only(tmp_path, monkeypatch):
    optional = "try:\n    import heavy_extra\nexcept ImportError:\n    heavy_extra = None\n"
    (tmp_path / "greedy.py").write_text(optional)
    (tmp_path / "heavy_extra.py").write_text("WEIGHT = 4")
    monkeypatch.syspath_prepend(tmp_path)

    import_without("greedy", "heavy_extra", "pytest")

    assert sys.modules.pop("greedy").heavy_extra is None
    assert (__import__("heavy_extra").WEIGHT, "pytest" in sys.modules) == (4, True)
