"""A test skips without the data or the program that it needs, or fails in CI."""

import os

import pytest


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)
