"""The two context providers. They block, so `context` runs them in a child process."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, islice
from pathlib import PurePosixPath

from mxfleet.core.llm.context_window import tokens
from mxfleet.core.text import markdown
from mxfleet.core.text.command_parser import visible
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.workspace import ContextLimits
from mxfleet.workspace import git
from mxfleet.workspace.listing import is_readable, named_files, read_listed
from mxfleet.workspace.ranking import rank
from mxfleet.workspace.references import with_related
from mxfleet.workspace.repo import Repo, is_secret, read_text, readable_path

FILESYSTEM, GIT = "## Context: filesystem", "## Context: git"

_SEARCH_TIMEOUT = 1.5
_STATUS_TIMEOUT = 3
_MAX_CHANGES = 40
_MAX_NAMED = 100  # The most omitted files that are listed by name.
_MIN_TOKENS = 100  # A smaller piece of a file is not useful.
_READ_AHEAD = 8192  # Bytes read past a cut, so that a secret that spans the cut is still masked.
_CUT = "[Cut: this is only the start of the file.]"


def provide(
    repo: Repo, task: str, limits: ContextLimits, space: int, first: Sequence[str], mask: Mask
) -> str:
    """Build the filesystem and git sections within `space` tokens."""
    if not is_readable(repo):
        return unavailable(space)
    state, changed = _git_lines(repo, mask)
    about_git = "\n".join([GIT, *_truncated(state, space // 5, "[Cut: {} more lines.]")])
    files = _by_relevance(repo, task, first, changed)
    about_files = _filesystem(repo, files, limits, space - tokens(about_git) - 1, mask)
    text = f"{about_files}\n\n{about_git}"
    return text if tokens(text) <= space else ""


def unavailable(space: int) -> str:
    """Return the text for a repo that cannot be read, if it fits in `space` tokens."""
    text = f"{FILESYSTEM}\nThe repo could not be read.\n\n{GIT}\nUnknown."
    return text if tokens(text) <= space else ""


def _git_lines(repo: Repo, mask: Mask) -> tuple[list[str], set[str]]:
    """Return the lines of the git section, and the paths that have changed."""
    within = git.prefix(repo.root)
    if within is None:
        return ["This folder is not under git, or git cannot be used here."], set()
    branch = git.git(repo.root, "symbolic-ref", "--short", "HEAD") or "none (detached HEAD)"
    commits = git.git(repo.root, "log", "-5", "--format=%h %s") or "none yet\n"
    lines = [f"Branch: {branch.strip()}", "Last commits:", *commits.split("\n")[:-1]]
    status = git.status(repo.root, within, _STATUS_TIMEOUT)
    changes = [(code, path) for code, path in status or () if not is_secret(PurePosixPath(path))]
    lines.append("Status:" if changes else "Status: unknown" if status is None else "Status: clean")
    for code, path in changes[:_MAX_CHANGES]:
        if "D" in code or readable_path(repo, path):
            lines.append(f"{code} {path}")
    if len(changes) > _MAX_CHANGES:
        lines.append(f"[Cut: {len(changes) - _MAX_CHANGES} more changes.]")
    return [visible(mask(line)[:200]) for line in lines], {path for _, path in changes}


def _by_relevance(repo: Repo, task: str, first: Sequence[str], changed: set[str]) -> list[str]:
    files = named_files(repo)
    ranked = with_related(repo, files, rank(repo, files, task, _SEARCH_TIMEOUT), inward=False)

    def default_order(path: str) -> tuple[bool, bool, bool, int]:
        """Order files for a question without search terms, such as "what is this?"."""
        is_introduction = path.lower().startswith("readme")
        return not is_introduction, path not in changed, path.startswith("."), path.count("/")

    chosen = filter(set(files).__contains__, first)
    return list(dict.fromkeys([*chosen, *ranked, *sorted(files, key=default_order)]))


def _filesystem(repo: Repo, files: list[str], limits: ContextLimits, space: int, mask: Mask) -> str:
    parts = [f"{FILESYSTEM}\nFiles of the repo {visible(repo.name)}, the most relevant first."]
    for_names = min(max(space // 10, 30), 1000)
    left, size_left = space - tokens(parts[0]) - for_names - 1, limits.total_size
    passed = 0
    for path in files:
        if len(parts) > limits.files or size_left <= 0 or left < _MIN_TOKENS:
            break
        size = min(limits.file_size, size_left)
        # One long file must not push out all the others.
        share = left if path == files[-1] else min(left, max(space // 2, _MIN_TOKENS))
        if (text := read_text(repo, path, size + _READ_AHEAD)) is not None:
            is_whole = len(text.encode()) <= size
            text = mask(text) if is_whole else mask.unfinished(text)
            part, used = _shown(path, text, size, share - 1, is_whole)
            if not part:
                break
            parts.append(part)
            left, size_left = left - tokens(part) - 1, size_left - used
        passed += 1
    if passed < len(files):
        parts.append(_left_out(repo, files[passed:], for_names + left))
    elif len(parts) == 1:
        parts.append("It has no text files.")
    return "\n\n".join(parts)


def _shown(path: str, text: str, size: int, space: int, is_whole: bool) -> tuple[str, int]:
    """Return the file's part of the prompt, and how many bytes of the file it uses."""

    def part(length: int) -> str:
        block = f"### {path}\n{markdown.block(text[:length].removesuffix(chr(10)))}"
        return block if is_whole and length == len(text) else f"{block}\n{_CUT}"

    length = len(text.encode()[:size].decode(errors="ignore"))
    if tokens(part(length)) <= space:
        return part(length), len(text.encode()) if length == len(text) else size
    length = bisect_right(range(length), space, key=lambda each: tokens(part(each))) - 1
    if length <= 0:
        return "", 0
    if (line_end := text.rfind("\n", 0, length)) > length // 2:
        length = line_end
    return part(length), len(text[:length].encode())


def _left_out(repo: Repo, files: list[str], space: int) -> str:
    texts = (path for path in files if read_listed(repo, path, 0) is not None)
    names = list(islice(texts, _MAX_NAMED))
    count = len(names) if len(names) < _MAX_NAMED else len(files)
    if not count:
        return "There are no other text files."
    opening = f"[Cut: {count} more files are not shown.]"
    return "\n".join([opening, *_fitting(names, space - tokens(opening))])


def _truncated(lines: list[str], space: int, rest: str) -> list[str]:
    if len(_fitting(lines, space)) == len(lines):
        return lines
    kept = _fitting(lines, space - tokens(rest) - 2)
    return [*kept, rest.format(len(lines) - len(kept))]


def _fitting(lines: list[str], space: int) -> list[str]:
    totals = list(accumulate(tokens(f"\n{line}") for line in lines))
    return lines[: bisect_right(totals, space)]
