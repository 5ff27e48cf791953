"""How the store fails, whichever database is under it."""


class StoreError(Exception):
    """The database cannot be opened, read or written. The message says why."""


class Unreachable(StoreError):
    """The server is down, busy or out of reach. A later try connects anew, and may work."""


class LeaseLost(StoreError):
    """The agent may be another launcher's by now. No later try with this lease will work."""
