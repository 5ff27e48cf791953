"""Finds a homeserver, creates accounts and signs in."""
