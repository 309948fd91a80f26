"""The tests of a shared MLflow again, where an account sees only what it has made or been given."""

import pytest

from tests.infrastructure.conftest import authority  # noqa: F401
from tests.infrastructure.test_shared_mlflow import (  # noqa: F401
    company,
    http,
    test_an_ordinary_user_trains_promotes_and_deletes,
)


@pytest.fixture(scope="module")
def default_permission():
    return "NO_PERMISSIONS"
