import csv
import io

import numpy as np
import pyarrow as pa
import pytest

from bnserve.data.reading import read_blocks
from bnserve.data.writing import MEDIA_TYPES, prediction_batch, write_batches
from bnserve.errors import BnserveError
from tests.engine.data.tools import read


@pytest.mark.parametrize("format", MEDIA_TYPES)
def test_predictions_read_back_with_their_ids(format):
    (block,) = read_blocks(b"id,class\n007,a\n008,b\n")
    carried = {name: block.column(name) for name in ("id", "class")}
    batch = prediction_batch((0, 1), np.array([1, 0]), np.array([[1 / 3, 2 / 3], [0.5, 0.5]]), carried)
    frame = read(b"".join(write_batches([batch, batch], format)))[0]
    assert frame.to_dict("list") == {
        "id": ["007", "008"] * 2,
        "input_class": ["a", "b"] * 2,
        "class": [1, 0] * 2,
        "posterior_0": [1 / 3, 0.5] * 2,
        "posterior_1": [2 / 3, 0.5] * 2,
    }


def test_each_batch_is_written_before_the_next_is_made():
    batches = iter([pa.record_batch({"a": [1]}), pa.record_batch({"a": [2]})])
    assert next(write_batches(batches, "csv")) == b'"a"\n1\n'
    assert len(list(batches)) == 1


def test_formulas_stay_text_in_csv():
    formulas, harmless = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"], ["-1.5", "+", "a=b", ">=5k"]
    for cells in (pa.array(formulas + harmless), pa.array(formulas + harmless).dictionary_encode()):
        text = b"".join(write_batches([pa.record_batch({"=name": cells})], "csv")).decode()
        assert [row[0] for row in csv.reader(io.StringIO(text))] == [
            f"'{cell}" for cell in ["=name", *formulas]
        ] + harmless


def test_a_column_to_carry_must_exist():
    for saved in (b"id,a\n1,2\n", b'[{"id": 1}, {"a": 2}]'):
        (block,) = read_blocks(saved)
        assert block.column("id")[0].as_py() == "1"
        with pytest.raises(BnserveError, match=r"no column 'ID'\. Did you mean 'id'"):
            block.column("ID")


@pytest.mark.parametrize("formula", ["=1", " =1", "\N{FULLWIDTH EQUALS SIGN}1", "\N{NO-BREAK SPACE}@A"])
def test_one_formula_among_plain_cells_is_found_in_any_slice(formula):
    cells = pa.array(["a", "b", None, "", formula, "c", ""])
    for start in range(5):
        assert (
            f"'{formula}" in b"".join(write_batches([pa.record_batch({"x": cells[start:]})], "csv")).decode()
        )


def test_labels_that_are_equal_to_python_keep_their_own_types():
    batches = [prediction_batch(labels, np.array([1]), np.eye(1, 2)) for labels in ((0, 1), (False, True))]
    assert [(str(one["class"].type), one.schema.names[-1]) for one in batches] == [
        ("int64", "posterior_1"),
        ("bool", "posterior_true"),
    ]
