"""Starts, stops, reloads and restarts agents."""
