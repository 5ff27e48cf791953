"""Finds a homeserver, and makes or signs in to an account."""
