"""Runs on several hosts, or of several steps: what may start next, and what it came to."""
