"""Every sentence that an agent says without a model, in each language. One module per subject."""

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
    """A message template in English and Spanish. Calling it returns Markdown.

    `{name}` is escaped as text, `{name:code}` becomes a code span, and `{name:markdown}` is
    inserted unchanged.
    """

    en: str
    es: str

    def __call__(self, language: Language, /, **values: object) -> str:
        return _AsMarkdown().format(self.es if language == "es" else self.en, **values)
