"""JSON rows that are read as columns are just what a plain parser gives."""

import json

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnserve.core.network import Variable
from bnserve.data.encoding.encoder import Encoder
from bnserve.data.files.uniform_rows import UniformRows, load_json
from bnserve.errors import BnserveError

TEXTS = st.text('ab"\\,{}[]: é\n', max_size=4)
CELLS = TEXTS | st.integers(-(2**63), 2**63) | st.floats(-1e9, 1e9) | st.booleans() | st.none()
STYLES = st.sampled_from([{}, {"separators": (",", ":"), "ensure_ascii": False}, {"indent": 1}])


def outcome(load, data):
    """As text, since to Python 1, 1.0 and true are equal."""
    try:
        return orjson.dumps(load(data), default=list, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    except ValueError as error:
        return str(error)


@given(st.data(), st.lists(TEXTS, min_size=1, max_size=4, unique=True), STYLES, st.booleans())
def test_rows_that_are_alike_become_columns(data, keys, style, has_more):
    rows = data.draw(st.lists(st.fixed_dictionaries(dict.fromkeys(keys, CELLS)), min_size=1, max_size=4))
    rows = [dict(sorted(row.items())) for row in rows] * 2500
    body = json.dumps({"rows": rows, **({"keep": ["a"]} if has_more else {})}, **style).encode()
    found = load_json(body)["rows"]
    assert isinstance(found, UniformRows)
    assert (len(found), found[1], list(found[2:5])) == (len(rows), rows[1], rows[2:5])
    assert outcome(load_json, body) == outcome(orjson.loads, body)


def test_more_values_than_are_remembered_stay_apart():
    rows = [{"id": at, "x": f"x{at % 3000}"} for at in range(10_000)]
    assert list(load_json(orjson.dumps({"rows": rows}))["rows"]) == rows


def test_any_slip_gives_what_a_plain_parser_gives():
    row = b'{"a":"x\\"y","b":-1.5}'
    body = b'{"rows":[%b],"keep":"a"}' % b",".join([row] * 800)
    for at in [*range(35), *range(len(body) - 40, len(body))]:
        assert outcome(load_json, body[:at]) == outcome(orjson.loads, body[:at])
        for slip in (b"", b" ", b"\f", b",", b'"', b"\\", b"[", b"]", b"{", b"}", b"0", b"a", b"\xff"):
            for changed in (body[:at] + slip + body[at:], body[:at] + slip + body[at + 1 :]):
                assert outcome(load_json, changed) == outcome(orjson.loads, changed)


@pytest.mark.parametrize("last", [b"{}", b'{"b":2,"a":1}', b'{"a":[1],"b":2}', b'{"a":1,"b":2}],"rows":[1'])
def test_a_row_that_differs_is_kept_as_it_is(last):
    body = b'{"rows":[%b%b]}' % (b'{"a":1,"b":2},' * 2000, last)
    assert outcome(load_json, body) == outcome(orjson.loads, body)


def test_they_are_encoded_as_the_objects_would_be():
    encoder = Encoder((), [Variable(name, ("on", "off")) for name in ("a", "b", "absent")])
    rows = [{"a": "on", "B": None, "id": 1}, {"a": "dim", "B": "off", "id": 2}] * 500
    uniform = load_json(orjson.dumps({"rows": rows}))["rows"]
    assert isinstance(uniform, UniformRows)
    np.testing.assert_equal(tuple(encoder.encode(uniform)), tuple(encoder.encode(rows)))


@pytest.mark.parametrize("values", [3, 1000])
def test_a_bad_cell_is_named_by_its_row_however_often_values_repeat(values):
    rows = [{"word": "on", "x": at % values} for at in range(1000)]
    rows[700]["x"] = "tall"
    with pytest.raises(BnserveError, match="'x', row 701: 'tall' is not a number"):
        Encoder((), [Variable("x", ("low", "high"), (1.5,))]).encode(
            load_json(orjson.dumps({"rows": rows}))["rows"]
        )
