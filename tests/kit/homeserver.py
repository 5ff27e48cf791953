"""One real Synapse for the whole test run."""

import itertools

import pytest

from kit.programs import free_port

_numbers = itertools.count(1)


def unique(name):
    """A user name that no other test on the shared server has."""
    return f"{name}{next(_numbers)}"


@pytest.fixture(scope="session")
async def homeserver(tmp_path_factory):
    """A `mxfleet.demo.synapse.Synapse`. A test that stops it must start it again."""
    from mxfleet.demo.synapse import Synapse

    # With its cache on, Synapse would hide a batch that a quick restart had lost.
    settings = {"caches": {"sync_response_cache_duration": 0}}
    folder = tmp_path_factory.mktemp("synapse")
    async with Synapse(
        folder, port=free_port(), server_name="test.local", settings=settings
    ) as server:
        yield server
