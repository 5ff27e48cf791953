"""Builds excerpts of files for a model, in batches that fit its context window. It blocks."""

from collections.abc import Sequence

from mxfleet.core.llm.context_window import tokens
from mxfleet.core.text import markdown
from mxfleet.core.text.mask import Mask
from mxfleet.workspace.ranking import SCANNED_BYTES
from mxfleet.workspace.repo import Repo, read_text
from mxfleet.workspace.terms import Terms, folded, terms_of, word_counts

BATCH_FILES = 100
BATCHES = 3  # A local model needs about a minute for each full batch.
MAX_EXCERPT = 400  # Tokens.
_MAX_LINE = 160
_FIRST_LINES = 3  # The first lines usually say what a file is.

Batch = dict[str, str]  # Each file's excerpt.


def excerpt_size(space: int) -> int:
    """Return the size of one excerpt in tokens, for a batch of `space` tokens."""
    return min(max(space // 25, 120), MAX_EXCERPT)


def batches(repo: Repo, files: Sequence[str], task: str, space: int, mask: Mask) -> list[Batch]:
    """Pack excerpts of the first files into at most `BATCHES` batches of `space` tokens."""
    terms, size = terms_of(task), min(excerpt_size(space), space // 2)
    packed: list[Batch] = []
    left = 0
    for path in files:
        if (text := read_text(repo, path, SCANNED_BYTES)) is None:
            continue
        # Mask before cutting, because half a secret would not be recognised.
        shown = f"### {path}\n{markdown.block(_excerpt(mask(text), terms, size))}"
        if (needed := tokens(shown) + 1) > space:
            continue
        if needed > left or len(packed[-1]) == BATCH_FILES:
            if len(packed) == BATCHES:
                break
            packed.append({})
            left = space
        packed[-1][path] = shown
        left -= needed
    return packed


def _excerpt(text: str, terms: Terms, size: int) -> str:
    """Keep the first lines and the lines with most of the task's words, in file order."""
    lines = [line[:_MAX_LINE] for line in dict.fromkeys(map(str.strip, text.split("\n"))) if line]

    def relevance(number: int) -> tuple[bool, int]:
        counts = word_counts(terms, folded(lines[number].encode()))
        return number < _FIRST_LINES, sum(map(bool, counts))

    kept = []
    for number in sorted(range(len(lines)), key=relevance, reverse=True):
        if (size := size - tokens(f"{lines[number]}\n")) < 0:
            break
        kept.append(number)
    return "\n".join(lines[number] for number in sorted(kept))
