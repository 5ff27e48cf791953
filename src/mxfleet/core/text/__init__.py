"""Parses and formats text: Markdown, typed commands, secrets and units."""
