"""Reads config files into trees of values that remember their file and line."""
