import gc
import os
import uuid
from contextlib import ExitStack
from importlib import import_module

import pytest
from hypothesis import HealthCheck, settings

# Seeded and untimed: the first example of a test may have to compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The engine's tests come first, so that the servers find the kernels compiled."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/engine/"))


def pytest_collection_finish():
    """Each walk of the collector over all the imported libraries would pause every thread for a second."""
    gc.freeze()


@pytest.fixture(scope="session")
def servers():
    # Imported here, so that the engine's tests start without the service's libraries.
    return import_module("tests.stack")


@pytest.fixture(scope="session")
def mlflow_server(servers, tmp_path_factory):
    """One real MLflow server for the whole session, as it is slow to start. It has a `url`."""
    with servers.running_mlflow(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


@pytest.fixture(scope="session")
def stack(servers, mlflow_server, tmp_path_factory):
    """Redis, MLflow and a worker, shared by all tests that break nothing."""
    with servers.Stack(tmp_path_factory.mktemp("stack"), mlflow_server.url) as shared:
        shared.worker = shared.start_worker(wait=False)
        yield shared


@pytest.fixture(scope="session")
def api(stack):
    return stack.start_api()


@pytest.fixture
def new_stack(servers, mlflow_server, tmp_path_factory):
    """Makes stacks with their own Redis and settings, and no worker yet: `new_stack(max_queue=2)`."""
    with ExitStack() as stacks:
        yield lambda mlflow_url=mlflow_server.url, **settings: stacks.enter_context(
            servers.Stack(tmp_path_factory.mktemp("stack"), mlflow_url, **settings)
        )


@pytest.fixture
def name():
    """A model name that no other test uses."""
    return f"model-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def proxy(mlflow_server):
    """Give its `url` to a stack in place of MLflow's."""
    with import_module("tests.proxy").Proxy(mlflow_server.url) as server:
        yield server


@pytest.fixture(scope="session")
def mlflow_client(mlflow_server):
    """MLflow's own client, to see and do what a user of MLflow would."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    mlflow = import_module("mlflow")
    mlflow.set_tracking_uri(mlflow_server.url)
    return mlflow.MlflowClient()
