import pkgutil
import re
from importlib import import_module
from string import Formatter

from mxfleet.core import wording
from mxfleet.core.values.tool_calls import Status
from mxfleet.core.wording import Sentence, status


def sentences():
    for module in pkgutil.iter_modules(wording.__path__, f"{wording.__name__}."):
        for name, value in vars(import_module(module.name)).items():
            inner = value.values() if isinstance(value, dict) and name.isupper() else [value]
            yield from (each for each in inner if isinstance(each, Sentence))


def fields(text):
    return sorted((name, spec) for _, name, spec, _ in Formatter().parse(text) if name)


def test_both_languages_say_the_same_things():
    found = list(sentences())
    assert len(found) > 100
    for each in found:
        assert fields(each.en) == fields(each.es), each
        assert sorted(re.findall("`.*?`", each.en)) == sorted(re.findall("`.*?`", each.es)), each
        assert each.en != each.es or len(re.findall("[a-z]+", re.sub("{.*?}", "", each.en))) < 2, (
            each
        )


def test_every_status_has_a_word():
    assert set(status.WORD) == set(Status)


def test_a_value_stays_text():
    sentence = Sentence("{a} {b:code} {c:markdown}", "")
    assert sentence("en", a="*x*", b="`y", c="*z*") == "\\*x\\* `` `y `` *z*"
