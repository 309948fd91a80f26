"""Stored models gain fields, while older and newer releases read each other's files."""

import json
from dataclasses import dataclass, fields

import numpy as np
import pytest

from bnserve.core.descriptive import descriptive
from bnserve.core.kernels import Floats
from bnserve.core.model import Model
from bnserve.errors import BnserveError
from bnserve.formats import document, stored
from bnserve.formats.interchange import export_model, import_model
from bnserve.formats.stored import dump_model, load_model
from tests.engine.formats.test_released_models import KINDS, RELEASED
from tests.engine.formats.test_stored import ensemble, flat, with_document


def later_model(**values):
    """A model of a later release, which has more fields."""
    today = ensemble()

    @dataclass(frozen=True, eq=False)
    class Later(Model):
        first_counts: tuple[Floats, ...] = descriptive(())
        temperature: float = 1.0
        second_counts: Floats | None = descriptive(None)

    return Later(**{field.name: getattr(today, field.name) for field in fields(today)}, **values)


def test_fields_at_their_defaults_leave_no_trace():
    assert dump_model(later_model()) == dump_model(ensemble())


def test_an_unknown_field_that_changes_answers_is_refused():
    with pytest.raises(BnserveError, match=r"'temperature' is not a field.*newer bnserve"):
        load_model(dump_model(later_model(temperature=2.0)))


def test_descriptive_fields_are_read_where_known_and_skipped_where_not(monkeypatch):
    model = later_model(first_counts=(np.arange(6.0).reshape(2, 3), np.array(7.0)), second_counts=np.ones(2))
    data = dump_model(model)
    assert flat(load_model(data)) == flat(ensemble())
    monkeypatch.setattr(stored, "Model", type(model))
    assert flat(load_model(data)) == flat(model)


def test_an_older_format_passes_through_each_upgrade(monkeypatch):
    def rename(old):
        old["trainer"] = old.pop("learner")

    data, exported = with_document(rename), json.loads(export_model(ensemble(), "json")[0])
    rename(exported["model"])
    monkeypatch.setattr(document, "FORMAT_VERSION", 3)
    monkeypatch.setitem(document.UPGRADES, 1, lambda old: {"made_by": old.pop("trainer"), **old})
    monkeypatch.setitem(document.UPGRADES, 2, lambda old: {"learner": old.pop("made_by"), **old})
    assert flat(load_model(data)) == flat(import_model(json.dumps(exported).encode())[0]) == flat(ensemble())


@pytest.mark.parametrize("kind", KINDS)
def test_a_released_model_is_written_again_with_no_field_that_its_release_lacks(kind):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    def keys_in(data):
        return keys(json.loads(data[24 : 24 + int.from_bytes(data[16:24], "little")]))

    released = (RELEASED / "format-1" / f"{kind}.bnserve").read_bytes()
    again = dump_model(load_model(released))
    assert keys_in(again) <= keys_in(released)
    assert flat(load_model(again)) == flat(load_model(released))
