import pytest

from bnserve.data.files import delimited, text


@pytest.fixture
def small_chunks(monkeypatch):
    """Files of a few lines are then read in many blocks."""
    monkeypatch.setattr(text, "CHUNK_BYTES", 256)
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 16)
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 64)
