"""Marks the fields of a model that only describe it, such as counts and ranges.

They change no posterior and no predicted class, so an older bnserve may load a stored model without them.
"""

from dataclasses import Field, field
from typing import Any


def descriptive(default: Any) -> Any:
    """A dataclass field of that kind. A callable default is a factory."""
    if callable(default):
        return field(default_factory=default, metadata={"descriptive": True})
    return field(default=default, metadata={"descriptive": True})


def is_descriptive(declared: Field[Any]) -> bool:
    return "descriptive" in declared.metadata
