"""Ranks files for a task with no model.

BM25 over the content is the start. To it are added the words in a file's path, in the names that
it defines and in the subjects of the commits that touched it. The sum is weighed by the kind of
file and by how much it has changed of late. A file with none of the task's terms scores nothing.

To count terms is slow, so every file is only skimmed for them, and the likeliest are counted.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, log, sqrt

from mxfleet.workspace import git
from mxfleet.workspace.listing import read_listed
from mxfleet.workspace.repo import Repo
from mxfleet.workspace.terms import Terms, folded, joined, may_hold, stems, terms_of, word_counts

SCANNED_BYTES = 200_000  # Of each file.
COMMITS = 500
SHORTLIST = 400
_ALWAYS_READ = 40  # Files, however late it is.
_SWEEPING = 30  # A commit of more files than this says nothing about any of them.

_K1, _B = 1.2, 0.45
_NAME, _DEFINED, _FILE_NAME, _FOLDER, _SUBJECT, _CHURN = 0.7, 0.5, 1.5, 0.8, 0.4, 0.1

_DEFINITION = re.compile(
    rb"\n[ \t]*+(?:(?:export|default|pub|public|private|static|async|abstract|final) )*+"
    rb"(?:(?:def|class|function|fn|func|type|struct|enum|trait|interface|module|const)"
    rb" (?:\([^)\n]{0,80}\) )?(\w+))"
)
_HEADING = re.compile(rb"\n#{1,6} ([^\n]{1,120})")
_PROSE = (".md", ".mdx", ".rst", ".txt", ".adoc", ".org")
_TEST = re.compile(r"(?:^|[/_.-])(?:tests?|specs?|testdata|fixtures|examples?)(?:[/_.-]|$)")
_CHANGELOG = re.compile(r"(?:^|/)(?:change(?:s|log)|history|news)(?:\.(?:md|rst|txt))?$")
_FILE_LIKE = re.compile(r"[\w./-]*[./][\w./-]*\w")

Scores = dict[str, float]  # Best first.


@dataclass(frozen=True, slots=True)
class _Skimmed:
    size: int
    words: bytes  # The numbers of those that it may hold.


@dataclass(frozen=True, slots=True)
class _Counted:
    path: str
    size: int
    counts: list[int]  # Of each word, then of each name.
    defined: list[int]  # The same, in the names that it defines or in its headings.


def rank(repo: Repo, files: Sequence[str], task: str, seconds: float = inf) -> Scores:
    """The best gets 1. After `seconds` it reads no more files, having read the likeliest first."""
    terms, began = terms_of(task), time.monotonic()
    commits = git.history(repo.root, COMMITS, timeout=min(seconds / 2, 5))
    commits = [(subject, paths) for subject, paths in commits if len(paths) <= _SWEEPING]
    churn, named = _churn(commits), _named(files, task)
    in_path = _path_scores(terms, files)

    def promise(path: str) -> tuple[bool, float, float]:
        return path in named, in_path.get(path, 0), churn.get(path, 0)

    texts = _read(repo, sorted(files, key=promise, reverse=True), began + 0.75 * seconds)
    skimmed = {path: _Skimmed(len(data), may_hold(terms, data)) for path, data in texts}
    rough = _rough_scores(skimmed, in_path)
    shortlist = sorted(skimmed, key=lambda path: (path in named, rough[path]), reverse=True)
    texts = _read(repo, shortlist[:SHORTLIST], began + seconds)
    counted = [_count(terms, path, data) for path, data in texts]
    shared = {
        path: score + in_path.get(path, 0)
        for path, score in _content_scores(terms, counted, skimmed)
        if score or path in in_path or path in named
    }
    top, alike = max(shared.values(), default=0) or 1, _subject_scores(terms, commits)
    scores = {
        path: (score / top + _SUBJECT * alike.get(path, 0) + named.get(path, 0))
        * _weight_of_kind(path, terms)
        * (1 + _CHURN * log(1 + churn.get(path, 0)))
        for path, score in shared.items()
    }
    return best_first(_scaled(scores))


def best_first(scores: Scores) -> Scores:
    return dict(sorted(scores.items(), key=lambda each: (-each[1], each[0])))


def rarity(among: int, total: int) -> float:
    """BM25's inverse document frequency."""
    return log(1 + (total - among + 0.5) / (among + 0.5))


def _scaled(scores: Scores) -> Scores:
    top = max(scores.values(), default=0) or 1
    return {path: score / top for path, score in scores.items()}


def _read(repo: Repo, paths: Sequence[str], deadline: float) -> Iterator[tuple[str, bytes]]:
    for number, path in enumerate(paths):
        if number >= _ALWAYS_READ and time.monotonic() > deadline:
            return
        if (data := read_listed(repo, path, SCANNED_BYTES)) is not None:
            yield path, folded(data)


def _damping(size: int, usual: float) -> float:
    return _K1 * (1 - _B + _B * size / usual)


def _usual_size(files: dict[str, _Skimmed]) -> float:
    return sum(file.size for file in files.values()) / (len(files) or 1) or 1


def _rough_scores(files: dict[str, _Skimmed], in_path: Scores) -> Scores:
    """BM25, as if a file held each word twice."""
    among, usual = Counter(b"".join(file.words for file in files.values())), _usual_size(files)
    weights = {word: 2 * (_K1 + 1) * rarity(count, len(files)) for word, count in among.items()}
    return {
        path: sum(map(weights.__getitem__, file.words)) / (2 + _damping(file.size, usual))
        + in_path.get(path, 0)
        for path, file in files.items()
    }


def _counts(terms: Terms, data: bytes) -> list[int]:
    return word_counts(terms, data) + list(map(joined(data).count, terms.names))


def _count(terms: Terms, path: str, data: bytes) -> _Counted:
    counts = _counts(terms, data)
    if not any(counts):
        return _Counted(path, len(data), [], [])
    found = (_HEADING if path.endswith(_PROSE) else _DEFINITION).findall(b"\n" + data)
    return _Counted(path, len(data), counts, _counts(terms, b" ".join(found)))


def _content_scores(
    terms: Terms, files: list[_Counted], skimmed: dict[str, _Skimmed]
) -> Iterator[tuple[str, float]]:
    among = Counter(term for file in files for term, count in enumerate(file.counts) if count)
    # Skimming sees words that are not there. Among the counted files it is known how often.
    seen = Counter(b"".join(file.words for file in skimmed.values()))
    seen_here = Counter(b"".join(skimmed[file.path].words for file in files))
    for word, count in seen_here.items():
        among[word] = min(among[word] * seen[word] // count, len(skimmed))
    kinds = [1.0] * len(terms.words) + [_NAME] * len(terms.names)
    weights = [kind * rarity(among[term], len(skimmed)) for term, kind in enumerate(kinds)]
    usual = _usual_size(skimmed)
    for file in files:
        damping = _damping(file.size, usual)
        score = sum(
            weight * (count * (_K1 + 1) / (count + damping) + _DEFINED * bool(defined))
            for weight, count, defined in zip(weights, file.counts, file.defined, strict=False)
        )
        yield file.path, score


def _path_scores(terms: Terms, files: Sequence[str]) -> Scores:
    found: defaultdict[int, Scores] = defaultdict(dict)
    for path in files:
        whole = folded(path.encode())
        if may_hold(terms, whole) and any(counts := _counts(terms, whole)):
            name = whole.rpartition(b"/")[2]
            in_name = _counts(terms, name.rpartition(b".")[0] or name)
            for term, count in enumerate(counts):
                if count:
                    found[term][path] = _FILE_NAME if in_name[term] else _FOLDER
    scores: Scores = defaultdict(float)
    for paths in found.values():
        for path, weight in paths.items():
            scores[path] += weight * rarity(len(paths), len(files))
    return scores


def _named(files: Sequence[str], task: str) -> Scores:
    """The files that the task names, in full, by their path's end, or as a traceback does."""
    by_name = defaultdict(list)
    for path in files:
        by_name[path.rpartition("/")[2].lower()].append(path)
    scores: Scores = {}
    for word in task.lower().split()[:2000]:
        for said in _FILE_LIKE.findall(word[:300]):
            matching = [
                path
                for path in by_name.get(said.rpartition("/")[2], ())
                if f"/{path.lower()}".endswith(f"/{said}") or said.endswith(f"/{path.lower()}")
            ]
            for path in matching:
                scores[path] = max(scores.get(path, 0), 3 / len(matching))
    return scores


def _churn(commits: list[tuple[str, list[str]]]) -> Scores:
    churn: Scores = defaultdict(float)
    for age, (_, paths) in enumerate(commits):
        for path in paths:
            churn[path] += 0.5 ** (age / 100)
    return churn


def _subject_scores(terms: Terms, commits: list[tuple[str, list[str]]]) -> Scores:
    shared = [(set(stems(subject[:200])) & set(terms.words), paths) for subject, paths in commits]
    among = Counter(word for words, _ in shared for word in words)
    scores: Scores = defaultdict(float)
    for words, paths in shared:
        likeness = sum(rarity(among[word], len(commits)) for word in words)
        for path in paths:
            scores[path] += likeness**2 / len(paths)
    return _scaled({path: sqrt(score) for path, score in scores.items()})


def _weight_of_kind(path: str, terms: Terms) -> float:
    """Tests and prose repeat the words of the code that they are about."""
    lower = path.lower()
    if _CHANGELOG.search(lower):
        return 1 if {"changelog", "releas", "histor"} & set(terms.words) else 0.3
    if _TEST.search(lower):
        return 1 if {"test", "spec", "exampl"} & set(terms.words) else 0.6
    if lower.endswith(_PROSE):
        return 1 if {"doc", "document", "readm", "note", "nota", "typo"} & set(terms.words) else 0.7
    return 1
