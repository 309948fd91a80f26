"""A whole model as readable JSON: every field of the stored document, with its arrays inline."""

from typing import Any

import orjson

from bnserve.core.model import Model
from bnserve.errors import BnserveError
from bnserve.formats.document import (
    FORMAT_VERSION,
    from_document,
    read_inline,
    to_document,
    to_json,
    upgrade,
)
from bnserve.formats.syntax.numbers import write_numbers

_FORMAT = "bnserve"


def read(document: Any) -> Model:
    """Checks the types of the values, but not the model as a whole."""
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise BnserveError("The file is JSON, but not a model that bnserve exported, and has no 'nodes'.")
    return from_document(Model, upgrade(document.get("model"), document.get("format_version")), read_inline)


def write(model: Model) -> bytes:
    # As a fragment, each array stays on one line.
    document = to_document(model, lambda array: orjson.Fragment(write_numbers(array)))
    envelope = {"format": _FORMAT, "format_version": FORMAT_VERSION, "model": document}
    return to_json(envelope, orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
