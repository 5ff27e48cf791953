"""Finds the programs that pip cannot install."""

import os
import shutil
import socket

import pytest


def need(name):
    """The program's path. Without it the test skips, or fails where none may skip."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if not path:
        missing(f"{name} is not installed")
    return path


def missing(reason):
    if os.environ.get("MXFLEET_TEST_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
