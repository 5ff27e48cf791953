"""Runs the sync loop, and turns the events that it receives into triggers."""
