import json
import pickle
import struct
import zlib
from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest

from bnserve.core.column import Column
from bnserve.core.model import Member, Model
from bnserve.core.network import Network, Variable, bin_names
from bnserve.core.pooling import Pooling
from bnserve.errors import BnserveError
from bnserve.formats.interchange import export_model, import_model
from bnserve.formats.stored import FORMAT_VERSION, MAGIC, dump_model, load_model


def ensemble():
    """Two members share the coarse variable, and one leaves it out."""
    rng = np.random.default_rng(0)
    target = Variable("y", ("1", "2.0", "true", "é"), label="Why", position=(1.5, 2.0), diagnosis_target=True)
    fine = Variable("x", (*bin_names((0.1, 1 / 3)), "(gap)"), (0.1, 1 / 3), gap_state=True)
    coarse = Variable("x", (*bin_names((0.1,)), "(gap)"), (0.1,), gap_state=True)

    def network(x):
        tables = rng.dirichlet(np.ones(4)), np.asfortranarray(rng.dirichlet(np.ones(len(x.states)), 4))
        return Network((target, x), ((), (0,)), tables, "part")

    networks = [
        network(fine),
        network(coarse),
        network(coarse),
        Network((target,), ((),), (np.full(4, 0.25),)),
    ]
    return Model(
        (target, fine),
        tuple(Member(network, 0.25) for network in networks),
        target="y",
        labels=(1, 2.0, True, "é"),
        columns=(Column("y", "categorical"), Column("x", "numeric", "state", ("?",), decimal=",")),
        shares={"x": np.full(4, 0.25)},
        pooling=Pooling(np.full(4, 0.3), rng.normal(size=4)),
        costs=1 - np.eye(4),
        learner="ensemble",
        details={"rounds": [1, 2.5], "note": None},
    )


def flat(value):
    """Every field with its type, so that 1, 1.0 and True differ."""
    if is_dataclass(value):
        return {field.name: flat(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: flat(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(flat, value))
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else (type(value), value)


def with_document(change):
    """A stored model with a changed document and a good checksum."""
    data = dump_model(ensemble())
    (length,) = struct.unpack_from("<Q", data, 16)
    document = json.loads(data[24 : 24 + length])
    change(document)
    text = json.dumps(document).encode()
    body = text + data[24 + length :]
    return MAGIC + struct.pack("<IIQ", FORMAT_VERSION, zlib.crc32(body), len(text)) + body


def test_every_field_comes_back_exactly():
    model = ensemble()
    assert flat(load_model(dump_model(model))) == flat(model)
    assert flat(import_model(export_model(model, "json")[0])[0]) == flat(model)
    assert flat(import_model(dump_model(model))[0]) == flat(model)


def test_equal_models_give_equal_bytes_however_their_variables_are_shared():
    model = ensemble()
    copied = replace(model, variables=tuple(replace(variable) for variable in model.variables))
    assert dump_model(copied) == dump_model(model) == dump_model(load_model(dump_model(model)))


def test_members_share_their_variables_after_loading():
    model = load_model(dump_model(ensemble()))
    fine, coarse, also_coarse, _ = (member.network.variables for member in model.members)
    assert fine[1] is model.variables[1] and coarse[1] is also_coarse[1]


def test_json_shows_tables_inline():
    model = ensemble()
    document = json.loads(export_model(model, "json")[0])
    assert (
        document["model"]["members"][0]["network"]["tables"][1] == model.members[0].network.tables[1].tolist()
    )


def test_any_changed_or_missing_byte_is_noticed():
    data = dump_model(ensemble())
    for position in range(len(data)):
        for damaged in (
            data[:position],
            data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :],
        ):
            with pytest.raises(BnserveError):
                load_model(damaged)


def test_foreign_and_newer_files_are_refused():
    with pytest.raises(BnserveError, match="not a stored bnserve model"):
        load_model(pickle.dumps(ensemble()))
    with pytest.raises(BnserveError, match=r"version 2.*newer bnserve"):
        load_model(MAGIC + struct.pack("<I", 2) + dump_model(ensemble())[12:])


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("variables.0.states.1", 2, "'model.variables.0.states.1' is wrong: expected text"),
        ("variables.0.position", [1], "a list of 2"),
        ("variables.0.lable", "", "Did you mean 'label'"),
        ("variables.0", {"name": "y"}, "lacks 'states'"),
        ("columns.0.kind", "text", "'categorical' or 'numeric'"),
        ("members.0.weight", True, "expected a number"),
        ("members.0.weight", 0.5, "sum to one"),
        ("members.0.network.variables.0", 99, "no earlier variable"),
        ("members.0.network.parents.1", [7], "parent that is not in the network"),
        ("members.0.network.tables.1", [10**9, 10**9], "larger than the file"),
        ("members.0.network.tables.1", [-4, -4], "shape of an array"),
        ("members.0.network.tables.1", [2, 8], "shape"),
        ("target", "z", "'z'"),
    ],
)
def test_an_unsound_document_is_refused(path, value, message):
    def change(document):
        *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
        for step in steps:
            document = document[step]
        document[last] = value

    with pytest.raises(BnserveError, match=message):
        load_model(with_document(change))


@pytest.mark.parametrize("label", [float("inf"), 2**70])
def test_a_model_that_could_not_be_loaded_is_not_saved(label):
    with pytest.raises(BnserveError, match="The model holds"):
        dump_model(replace(ensemble(), labels=(label, 2.0, True, "é")))
