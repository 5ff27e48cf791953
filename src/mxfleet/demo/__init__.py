"""A whole fleet on loopback, with a homeserver and an SSH host of its own."""


class DemoError(Exception):
    """The demo cannot go on. The message says why."""
