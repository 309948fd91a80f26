import pytest

from bnserve.data.files import content, delimited


@pytest.fixture
def small_chunks(monkeypatch):
    """Files of a few lines are then read in many blocks."""
    monkeypatch.setattr(content, "CHUNK_BYTES", 256)
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 64)
