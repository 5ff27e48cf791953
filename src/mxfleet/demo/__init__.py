"""`mxfleet demo`: a complete fleet on loopback, with its own homeserver and SSH hosts."""


class DemoError(Exception):
    """The demo cannot continue. The message says why."""
