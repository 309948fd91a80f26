from contextlib import ExitStack

import pytest

from tests.infrastructure.servers import Authority, start_redis


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def new_redis(tmp_path):
    """Starts a Redis on a port of its own: `new_redis(requirepass="secret")`."""
    with ExitStack() as running:

        def start(**options):
            server = start_redis(tmp_path, **options)
            running.callback(server.kill)
            return server

        yield start
