from dataclasses import asdict

import orjson

from bnserve.data.description import describe_file
from tests.engine.data.tools import CLINIC, column_of


def test_each_column_shows_its_kind_gaps_and_top_values():
    description = describe_file(CLINIC.encode())
    town, age, _, seen, _ = description.columns
    assert (description.rows, description.warnings) == (8, ())
    assert (town["kind"], town["gaps"], town["distinct"]) == ("categorical", 0, 3)
    assert town["top_values"][-1] == {"value": "Zürich", "count": 2}
    assert (age["kind"], age["gaps"], age["min"], age["max"]) == ("numeric", 1, 28, 67)
    assert age["top_values"][:2] == [{"value": 31, "count": 2}, {"value": 45, "count": 2}]
    assert (seen["min"], seen["top_values"][0]["value"]) == ("2024-01-13", "2024-07-04")


def test_a_column_that_is_left_out_says_why():
    for count in (30, 210_000):
        names = ["twice", "twice", "", "?", *(f"name {row}" for row in range(count))]
        column = describe_file(column_of(names).encode()).columns[0]
        assert (column["kind"], column["gaps"]) == ("ignored", 2)
        assert "rarely repeat" in column["reason"]
        assert column["top_values"][0] == {"value": "twice", "count": 2}


def test_a_description_is_strict_and_short_json():
    rows = f'[{{"a": 1e308, "b": "{"x" * 9999}", "c": [1]}}, {{"a": Infinity, "b": {10**30}, "c": null}}]'
    description = asdict(describe_file(rows.encode()))
    assert orjson.loads(orjson.dumps(description))["columns"] == description["columns"]
    assert len(orjson.dumps(description)) < 1000
