"""A whole fleet on loopback, with a homeserver and an SSH host of its own."""
