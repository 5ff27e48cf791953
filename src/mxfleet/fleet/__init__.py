"""Builds agents from their adapters, and runs them all in one event loop."""
