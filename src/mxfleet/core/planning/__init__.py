"""Turns a message, a schedule or a webhook into a plan."""
