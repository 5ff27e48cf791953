"""Tests everything that agents depend on. It creates no keys and runs no command."""
