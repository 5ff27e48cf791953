"""Turns posts into events, and sends them at the rate that the homeserver allows."""
