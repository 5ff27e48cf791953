"""What a model is shown of each file, in batches that fit its window. It blocks."""

from collections.abc import Sequence

from mxfleet.core.llm.context_window import tokens
from mxfleet.core.text import markdown
from mxfleet.core.text.mask import Mask
from mxfleet.workspace.ranking import SCANNED_BYTES
from mxfleet.workspace.repo import Repo, read_text
from mxfleet.workspace.terms import Terms, folded, terms_of, word_counts

BATCH_FILES = 100
BATCHES = 3  # A local model takes about a minute over a full window.
LARGEST_EXCERPT = 400  # Tokens.
_WIDEST = 160
_OPENING = 3  # Lines that usually say what a file is.

Batch = dict[str, str]  # Each file's excerpt.


def excerpt_size(room: int) -> int:
    """In tokens, for a batch with this much room."""
    return min(max(room // 25, 120), LARGEST_EXCERPT)


def batches(repo: Repo, files: Sequence[str], task: str, room: int, mask: Mask) -> list[Batch]:
    """As many of the first files as `BATCHES` of `room` tokens can hold."""
    terms, size = terms_of(task), min(excerpt_size(room), room // 2)
    made: list[Batch] = []
    left = 0
    for path in files:
        if (text := read_text(repo, path, SCANNED_BYTES)) is None:
            continue
        # Masked before it is cut: half a secret would no longer be recognised.
        shown = f"### {path}\n{markdown.block(_excerpt(mask(text), terms, size))}"
        if (needed := tokens(shown) + 1) > room:
            continue
        if needed > left or len(made[-1]) == BATCH_FILES:
            if len(made) == BATCHES:
                break
            made.append({})
            left = room
        made[-1][path] = shown
        left -= needed
    return made


def _excerpt(text: str, terms: Terms, size: int) -> str:
    """Its opening, then the lines with most of the task's words, kept in the file's order."""
    lines = [line[:_WIDEST] for line in dict.fromkeys(map(str.strip, text.split("\n"))) if line]

    def interest(number: int) -> tuple[bool, int]:
        counts = word_counts(terms, folded(lines[number].encode()))
        return number < _OPENING, sum(map(bool, counts))

    kept = []
    for number in sorted(range(len(lines)), key=interest, reverse=True):
        if (size := size - tokens(f"{lines[number]}\n")) < 0:
            break
        kept.append(number)
    return "\n".join(lines[number] for number in sorted(kept))
