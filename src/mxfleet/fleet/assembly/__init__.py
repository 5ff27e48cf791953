"""Builds an agent from its config and its adapters."""
