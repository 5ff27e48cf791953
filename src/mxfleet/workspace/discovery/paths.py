"""Corrects or drops paths that do not exist. It blocks."""

import posixpath
from collections.abc import Sequence
from difflib import get_close_matches

from mxfleet.workspace.listing import read_listed
from mxfleet.workspace.repo import Repo, readable_path

_MIN_SIMILARITY = 0.85


def checked(repo: Repo, files: Sequence[str], paths: Sequence[str], limit: int) -> dict[str, str]:
    """Map each path to its corrected form, or to "", until `limit` files are found.

    Every result is one of `files`, so a model's path cannot lead to a secret or outside the repo.
    """
    known, fixes = frozenset(files), dict[str, str]()
    for path in paths:
        if len(set(fixes.values()) - {""}) == limit:
            break
        fixed = path if path in known else _correct(path, files)
        exists = fixed and readable_path(repo, fixed) and read_listed(repo, fixed, 0) is not None
        fixes[path] = fixed if exists else ""
    return fixes


def _correct(path: str, files: Sequence[str]) -> str:
    """Find the only file that differs just in case, leading folders, its folder or a typo."""
    given = posixpath.normpath("/" + path.replace("\\", "/").lower())
    folder, name = posixpath.split(given)
    spelled = {f"/{file.lower()}": file for file in files}
    same_name = [each for each in spelled if each.endswith(f"/{name}")]
    siblings = (posixpath.basename(each) for each in spelled if posixpath.dirname(each) == folder)
    for guesses in (
        [each for each in same_name if each == given],
        [each for each in same_name if each.endswith(given) or given.endswith(each)],
        same_name,
    ):
        if guesses:
            return spelled[guesses[0]] if len(guesses) == 1 else ""
    typos = get_close_matches(name, siblings, n=2, cutoff=_MIN_SIMILARITY)
    return spelled[posixpath.join(folder, typos[0])] if len(typos) == 1 else ""
