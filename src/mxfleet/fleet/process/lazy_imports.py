"""Saves memory by hiding optional libraries that a dependency imports whenever they exist."""

import sys
from importlib import import_module


def import_without(module: str, *extras: str) -> None:
    """Import `module` as if `extras` were not installed.

    Call it before any thread starts. Afterwards the extras can be imported as usual.
    """
    hidden = [name for name in extras if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None fails an import.
    try:
        import_module(module)
    finally:
        for name in hidden:
            del sys.modules[name]
