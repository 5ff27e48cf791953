"""Every sentence that an agent says by itself, in each language, one module for each subject."""

from dataclasses import dataclass
from string import Formatter

from mxfleet.core.text import markdown
from mxfleet.core.values.agent import Language

__all__ = ["Language", "Sentence"]


class _AsMarkdown(Formatter):
    def format_field(self, value: object, format_spec: str) -> str:
        match format_spec:
            case "code":
                return markdown.code(str(value))
            case "markdown":
                return str(value)
        return markdown.escape(format(value, format_spec))


@dataclass(frozen=True)
class Sentence:
    """Called, it gives Markdown.

    `{name}` is filled in as text, `{name:code}` as a code span, `{name:markdown}` as it is.
    """

    en: str
    es: str

    def __call__(self, language: Language, /, **values: object) -> str:
        return _AsMarkdown().format(self.es if language == "es" else self.en, **values)
