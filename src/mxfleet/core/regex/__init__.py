"""Runs the regexes that operators write, under a time limit."""
