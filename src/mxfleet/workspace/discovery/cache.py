"""Keeps each repo's list of files for a short while, in this process."""

import time

from mxfleet.core.render.discovery import Fault
from mxfleet.core.values.workspace import DiscoveryLimits
from mxfleet.core.wording import Language
from mxfleet.core.wording import discovery as say
from mxfleet.workspace.child import in_child
from mxfleet.workspace.discovery.excerpts import LARGEST_EXCERPT
from mxfleet.workspace.discovery.inventory import Inventory, take
from mxfleet.workspace.discovery.search import Setback
from mxfleet.workspace.repo import Repo

_taken: dict[Repo, tuple[float, Inventory]] = {}


async def inventory_of(repo: Repo, limits: DiscoveryLimits, language: Language) -> Inventory:
    now = time.monotonic()
    if repo in _taken and now - _taken[repo][0] < limits.cache:
        return _taken[repo][1]
    inventory = await in_child(limits.timeout, take, repo, 3 * LARGEST_EXCERPT)
    if inventory is None:
        raise Setback(Fault.INPUT, say.NO_FOLDER(language, repo=repo.name))
    _taken[repo] = now, inventory
    return inventory


def forget_files(repo: Repo) -> None:
    """For whoever has just changed the repo, which other agents may share."""
    for known in [each for each in _taken if each.root == repo.root]:
        del _taken[known]
