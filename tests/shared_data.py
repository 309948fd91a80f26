"""Public tables and networks, for the tests that need them."""

from benchmarks import data
from tests.skipping import unavailable


def data_path(*parts):
    try:
        return data.data_path(*parts)
    except data.Unavailable as reason:
        unavailable(str(reason))
