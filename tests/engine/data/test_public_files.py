"""Public tables, exactly as people saved them."""

import gzip
import json

import pytest

from bnserve.data.schema.coding import code_frame
from tests.engine.data.tools import code, contents, read, score
from tests.shared_data import data_path

FOLDER = data_path("raw")
INDEX = json.loads((FOLDER / "index.json").read_text())


@pytest.mark.parametrize("name", INDEX)
def test_a_file_reads_as_its_index_says(name):
    facts, frame = INDEX[name], read(FOLDER / name)[0]
    target = str(facts["target"])
    assert frame.shape == (facts["rows"], facts["columns"])
    assert frame[target].astype(str).value_counts().to_dict() == facts["classes"]
    assert list(frame.drop(columns=target).select_dtypes("number")) == list(map(str, facts["numeric"]))


@pytest.mark.parametrize("name", INDEX)
def test_a_file_codes_alike_in_every_way(name):
    target, frame = str(INDEX[name]["target"]), read(FOLDER / name)[0]
    table = code(FOLDER / name, target)
    assert code_frame(frame, target=target).columns == table.columns
    assert contents(code_frame(frame, target=target)) == contents(table)
    european = gzip.compress(frame.to_csv(index=False, sep=";", decimal=",").encode("utf-16"))
    expected = [one.codes.tolist() for one in table.coded if one.column.name != target]
    for saved in (FOLDER / name, european, frame.to_parquet()):
        assert contents(code(saved, target)) == contents(table)
        assert score(table, saved, target)[0] == expected
