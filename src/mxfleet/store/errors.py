"""The errors that the store raises, on either database."""


class StoreError(Exception):
    """The database cannot be opened, read or written. The message says why."""


class Unreachable(StoreError):
    """The server is down, busy or unreachable. A retry reconnects, and may succeed."""


class LeaseLost(StoreError):
    """Another launcher may own the agent now. Retrying with this lease will never succeed."""
