"""The Rich styles that the dashboard uses, named by meaning."""

GOOD, BUSY, BAD, ACCENT, QUIET = "green", "yellow", "bold red", "cyan", "dim"
