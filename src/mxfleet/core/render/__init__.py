"""Turns outcomes into Markdown for people and models."""
