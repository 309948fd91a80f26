import pytest

from tests.proxy import Proxy


@pytest.fixture(scope="module")
def proxy(mlflow_server):
    """One for a whole file, as the servers behind it are."""
    with Proxy(mlflow_server.url) as server:
        yield server
