"""Tries all that agents depend on. It makes no keys and runs no command."""
