"""Puts agents together from adapters, and runs them all in one event loop."""
