"""The launcher's process: its lock, logs, signals and watchdogs."""
