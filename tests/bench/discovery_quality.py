"""How often discovery, with no model, puts a right file among its first five. Beside it, BM25.

    python tests/bench/discovery_quality.py REPO... [--tasks 100] [--no-history]

A task is a commit's subject, put to the tree of that commit's parent, so that nothing of the
answer is in the files or in the log. The right files are those that the commit went on to change.
"""

import argparse
import asyncio
import re
import subprocess
import tempfile
from collections import Counter
from functools import lru_cache
from math import log
from pathlib import Path

from mxfleet.core.render.discovery import State
from mxfleet.core.text.mask import Mask
from mxfleet.core.values.agent import Agent
from mxfleet.store.database import open_database
from mxfleet.workspace.discovery.cache import forget_files
from mxfleet.workspace.discovery.runs import discover
from mxfleet.workspace.listing import list_files
from mxfleet.workspace.repo import Repo

FIRST = 5
MOST_CHANGED = 3
CHORE = re.compile(r"\[bot\]|\b(bump|release|revert|merge)", re.IGNORECASE)
CHANGELOG = re.compile(r"change(s|log)|history|news|authors", re.IGNORECASE)
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "core.quotePath=false", *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout.decode(errors="replace")


def tasks(source, clone):
    """Each task, its right files and the files to choose from, with `clone` at its parent."""
    git(".", "clone", "--quiet", "--shared", "--no-checkout", source, clone)
    options = "--no-merges", "--min-parents=1", "--no-renames", "--name-only", "-3000"
    for commit in git(clone, "log", *options, "--format=%x01%H%n%an%n%s").split("\x01")[1:]:
        name, author, subject, *paths = commit.strip().split("\n")
        changed = {path for path in paths if path and not CHANGELOG.match(path)}
        task = re.sub(r"\(?#\d+\)?", "", subject).strip()
        is_chore = CHORE.search(f"{author} {subject}")
        if is_chore or len(task.split()) < 3 or not 0 < len(changed) <= MOST_CHANGED:
            continue
        git(clone, "checkout", "--quiet", "--force", f"{name}^")
        files = list_files(Repo("bench", clone))
        if right := changed & set(files):
            yield task, right, files


@lru_cache(maxsize=5000)
def words(text):
    return Counter(map(str.lower, WORD.findall(text)))


def bm25(root, files, task, k1=1.2, b=0.75):
    """Okapi BM25 over each file's path and content, with identifiers split into words."""
    texts = {path: words(f"{path}\n{(root / path).read_text(errors='replace')}") for path in files}
    lengths = {path: text.total() for path, text in texts.items()}
    usual, scores = sum(lengths.values()) / len(files), Counter()
    for word in words(task):
        having = [path for path in files if word in texts[path]]
        rarity = log(1 + (len(files) - len(having) + 0.5) / (len(having) + 0.5))
        for path in having:
            count, damping = texts[path][word], k1 * (1 - b + b * lengths[path] / usual)
            scores[path] += rarity * count * (k1 + 1) / (count + damping)
    # A changelog is never a right file, so it must not cost the baseline a place.
    return [path for path, _ in scores.most_common() if not CHANGELOG.match(path)]


async def discovered(root, task, database, history):
    repo, hidden = Repo("bench", root), root.with_name("hidden")
    forget_files(repo)
    if not history:
        (root / ".git").rename(hidden)
    run = await discover(repo, task, agent=Agent("a"), database=database, model=None, mask=Mask())
    if not history:
        hidden.rename(root / ".git")
    assert run.state is State.COMPLETED, run.why
    return run.files


async def measure(source, count, history):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch).resolve() / "clone"
        async with open_database(Path(scratch) / "data", None) as database:
            for task, right, files in tasks(source, clone):
                found = await discovered(clone, task, database, history), bm25(clone, files, task)
                outcomes[tuple(not right.isdisjoint(each[:FIRST]) for each in found)] += 1
                if outcomes.total() == count:
                    break
    both, ours, theirs = outcomes[True, True], outcomes[True, False], outcomes[False, True]
    total, head = outcomes.total() or 1, git(source, "rev-parse", "--short", "HEAD").strip()
    print(
        f"{source} at {head}: {outcomes.total()} tasks; discovery {(both + ours) / total:.0%}, "
        f"BM25 {(both + theirs) / total:.0%}; only discovery {ours}, only BM25 {theirs}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("repos", nargs="+", type=Path, metavar="REPO")
    parser.add_argument("--tasks", type=int, default=100, help="the newest that qualify")
    parser.add_argument("--no-history", action="store_true", help="search as a folder without git")
    given = parser.parse_args()
    for repo in given.repos:
        asyncio.run(measure(repo.resolve(), given.tasks, not given.no_history))
