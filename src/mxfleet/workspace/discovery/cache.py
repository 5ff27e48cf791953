"""Caches each repo's file list for a short time, in this process."""

import time

from mxfleet.child import in_child
from mxfleet.core.render.discovery import Fault
from mxfleet.core.values.workspace import DiscoveryLimits
from mxfleet.core.wording import Language
from mxfleet.core.wording import discovery as say
from mxfleet.workspace.discovery.excerpts import MAX_EXCERPT
from mxfleet.workspace.discovery.inventory import Inventory, take
from mxfleet.workspace.discovery.search import StageError
from mxfleet.workspace.repo import Repo

_cache: dict[Repo, tuple[float, Inventory]] = {}


async def inventory_of(repo: Repo, limits: DiscoveryLimits, language: Language) -> Inventory:
    """Return the repo's inventory, from the cache if it is recent enough."""
    now = time.monotonic()
    if repo in _cache and now - _cache[repo][0] < limits.cache:
        return _cache[repo][1]
    inventory = await in_child(limits.timeout, take, repo, 3 * MAX_EXCERPT)
    if inventory is None:
        raise StageError(Fault.INPUT, say.NO_FOLDER(language, repo=repo.name))
    _cache[repo] = now, inventory
    return inventory


def forget_files(repo: Repo) -> None:
    """Clear the cache after a change to the repo, for every agent that shares its folder."""
    for known in [each for each in _cache if each.root == repo.root]:
        del _cache[known]
