"""Finds the files that matter for a task, in five stages that can be resumed.

`runs` drives the `stages`. What reads files (`inventory`, `patterns`, `excerpts` and `paths`) runs
in child processes, which import this package: so it imports nothing itself.
"""
