"""Finds the programs that pip cannot install."""

import atexit
import errno
import os
import random
import shutil
import socket
from contextlib import ExitStack

import pytest

_claims = ExitStack()
atexit.register(_claims.close)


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
    """A port that nothing listens on, and that nothing will take unless it is told to.

    It lies below the range that the system hands out by itself. Holding its UDP twin keeps other
    callers off it, in other test processes too.
    """
    while True:
        address = "127.0.0.1", random.SystemRandom().randrange(20_000, 32_000)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError as error:
            claim.close()
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            _claims.enter_context(claim)
            return address[1]
