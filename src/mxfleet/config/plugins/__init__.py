"""Loads an agent's plugin.py and calls its functions."""
