"""Merges default values under a config."""

from collections.abc import Mapping
from dataclasses import replace

from mxfleet.config.parsing.document import Node


def with_defaults(own: Node, defaults: Node) -> Node:
    """Merge the fleet's defaults under an agent's config. `matrix` applies only if it has one."""
    if isinstance(defaults.value, Mapping) and not any(own.find("matrix")):
        others = {key: node for key, node in defaults.value.items() if key != "matrix"}
        defaults = replace(defaults, value=others)
    return _merge(own, defaults)


def _merge(own: Node, under: Node) -> Node:
    """Merge two mappings key by key. Any other value in `own` replaces the one in `under`."""
    entries = {} if own.value is None else own.value
    if not isinstance(entries, Mapping) or not isinstance(under.value, Mapping):
        return own
    # One provider must never be sent the key that was meant for another.
    providers = [str(node.value).lower() for side in (own, under) for node in side.find("provider")]
    if len(set(providers)) > 1:
        return own
    merged = dict(under.value)
    for key, node in entries.items():
        merged[key] = _merge(node, merged[key]) if key in merged else node
    return replace(own, value=merged)
