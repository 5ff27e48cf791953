"""Corrects or drops paths that lead to no file. It blocks."""

import posixpath
from collections.abc import Sequence
from difflib import get_close_matches

from mxfleet.workspace.listing import read_listed
from mxfleet.workspace.repo import Repo, readable_path

_ALIKE = 0.85


def checked(repo: Repo, files: Sequence[str], paths: Sequence[str], most: int) -> dict[str, str]:
    """What each path should be, empty if nothing, until `most` files are found.

    Only one of `files` can come out, so no path of a model's leads to a secret or out of the repo.
    """
    known, verdicts = frozenset(files), dict[str, str]()
    for path in paths:
        if len(set(verdicts.values()) - {""}) == most:
            break
        meant = path if path in known else _meant(path, files)
        is_there = meant and readable_path(repo, meant) and read_listed(repo, meant, 0) is not None
        verdicts[path] = meant if is_there else ""
    return verdicts


def _meant(path: str, files: Sequence[str]) -> str:
    """The one file that differs only in case, in leading folders, in its folder or by a slip."""
    said = posixpath.normpath("/" + path.replace("\\", "/").lower())
    folder, name = posixpath.split(said)
    spelled = {f"/{file.lower()}": file for file in files}
    namesakes = [each for each in spelled if each.endswith(f"/{name}")]
    beside = (posixpath.basename(each) for each in spelled if posixpath.dirname(each) == folder)
    for guesses in (
        [each for each in namesakes if each == said],
        [each for each in namesakes if each.endswith(said) or said.endswith(each)],
        namesakes,
    ):
        if guesses:
            return spelled[guesses[0]] if len(guesses) == 1 else ""
    slips = get_close_matches(name, beside, n=2, cutoff=_ALIKE)
    return spelled[posixpath.join(folder, slips[0])] if len(slips) == 1 else ""
