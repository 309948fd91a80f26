import pytest

from tests.customers import customers
from tests.service.calls import ok, succeeded


def records(frame):
    return frame.to_dict("records")


def train_on(http, name, frame, **fields):
    request = {"name": name, "target": "left", "learner": "tan", "rows": records(frame), **fields}
    return succeeded(http, http.post("/v1/train", json=request))


def with_ids(frame, first=0):
    return frame.assign(customer=[f"c{number}" for number in range(first, first + len(frame))])


@pytest.fixture
def churn(http, name):
    """The path of a new model of the customers."""
    train_on(http, name, customers(1000, 0))
    return f"/v1/models/{name}"


@pytest.fixture
def logged(http, churn):
    """The same, with its log on and ids from the column `customer`."""
    ok(http.put(f"{churn}/logging", json={"enabled": True, "id_column": "customer"}))
    return churn
