import uuid

import httpx
import pytest

from tests.examples import LAMP_BIF
from tests.service.calls import ADMIN, GUARDED, train
from tests.stack import PATIENCE


@pytest.fixture(scope="session")
def http(api):
    with httpx.Client(base_url=api.url, timeout=PATIENCE, trust_env=False) as client:
        yield client


@pytest.fixture(scope="session")
def paint(http):
    """The name of add-one naive Bayes on the paint table. No test changes it."""
    return train(http, f"paint-{uuid.uuid4().hex[:8]}")["model"]


@pytest.fixture(scope="session")
def lamp(http):
    """The name of the imported lamp network, whose target is Fault. No test changes it."""
    name = f"lamp-{uuid.uuid4().hex[:8]}"
    answer = http.post(
        f"/v1/models/{name}/import", files={"file": LAMP_BIF.encode()}, data={"target": "Fault"}
    )
    assert answer.status_code == 201, answer.text
    return name


@pytest.fixture(scope="session")
def guarded_api(stack, paint):
    """Two processes, with keys and small limits."""
    return stack.start_api(**GUARDED, default_model=paint)


@pytest.fixture(scope="session")
def guarded(guarded_api):
    """Each request has the key with every scope, and a connection of its own, so any process may get it."""
    headers = {**ADMIN, "Connection": "close"}
    with httpx.Client(base_url=guarded_api.url, headers=headers, timeout=PATIENCE, trust_env=False) as client:
        yield client
