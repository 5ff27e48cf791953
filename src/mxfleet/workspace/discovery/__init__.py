"""Finds the files that matter for a task, in five stages that can be resumed.

`runs` drives the `stages`. The modules that read files (`inventory`, `patterns`, `excerpts` and
`paths`) run in child processes. Those import this package, so this file imports nothing.
"""
