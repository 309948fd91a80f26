"""Statisticians' files, and the tables of other libraries."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

from bnserve import BayesNetClassifier, learn_network
from bnserve.errors import LimitError
from tests.engine.data.tools import code, contents, read, score

SURVEY = pd.DataFrame(
    {
        "health": [3, 1, 2, 9],
        "visits": [0, 2, 5, 7],
        "kg": [70.5, np.nan, 81, 64],
        "town": ["a", "b", "", "a"],
    }
)
LABELS = {"health": {1: "poor", 2: "fair", 3: "good", 9: "refused"}, "visits": {0: "none"}}
OTHERS = {"visits": [0, 2, 5, 7], "kg": [70.5, None, 81, 64], "town": ["a", "b", None, "a"]}


def saved(tmp_path, write, frame=SURVEY, **options):
    write(frame, tmp_path / "survey", **options)
    return (tmp_path / "survey").read_bytes()


@pytest.mark.parametrize("packing", [{}, {"compress": True}])
def test_spss_has_value_labels_and_declared_gaps(tmp_path, packing):
    options = {"variable_value_labels": LABELS, "missing_ranges": {"health": [9]}, **packing}
    table = code(saved(tmp_path, pyreadstat.write_sav, **options))
    assert contents(table) == {"health": ["good", "poor", "fair", None], **OTHERS}
    assert table.coded[0].states == ("poor", "fair", "good")
    assert score(table, saved(tmp_path, pyreadstat.write_sav, SURVEY[:1], **options))[0] == [
        [2],
        [0],
        [1],
        [0],
    ]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_has_value_labels_and_dates(tmp_path, version):
    frame = SURVEY.assign(seen=pd.date_range("1970-01-02", periods=4))
    options = {"value_labels": LABELS, "convert_dates": {"seen": "td"}, "write_index": False}
    found = contents(code(saved(tmp_path, pd.DataFrame.to_stata, frame, version=version, **options)))
    assert found == {"health": ["good", "poor", "fair", "refused"], **OTHERS, "seen": [1, 2, 3, 4]}


def test_sas_transport_files_are_read(tmp_path):
    assert contents(code(saved(tmp_path, pyreadstat.write_xport))) == {"health": [3, 1, 2, 9], **OTHERS}


def test_codes_that_share_a_label_or_have_none_stay_apart(tmp_path):
    labels = {"health": {1: "other", 3: "other", 9: "best"}}
    frame = read(saved(tmp_path, pyreadstat.write_sav, variable_value_labels=labels))[0]
    assert frame["health"].tolist() == ["other (3)", "other (1)", "2", "best"]


def test_a_file_that_is_held_whole_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr("bnserve.data.files.statistical.MAX_SHEET_CELLS", 12)
    with pytest.raises(LimitError, match="more than 12 cells"):
        read(saved(tmp_path, pyreadstat.write_sav))


ROWS = pa.table({"ward": ["a", "b", None, "b"] * 20, "kg": [50.5, 80, 61, None] * 20, "n": [1, 2, 3, 4] * 20})
CLASSES = ["well", "ill", "well", "ill"] * 20
STREAMS = {
    "arrow": lambda: ROWS,
    "reader": lambda: ROWS.to_reader(7),
    "polars": lambda: pl.from_arrow(ROWS),
    "polars categories": lambda: pl.from_arrow(ROWS).cast({"ward": pl.Categorical}),
    "duckdb": lambda: duckdb.from_arrow(ROWS),
    "cursor": lambda: duckdb.connect().execute('select * from "ROWS"'),
}


@pytest.mark.parametrize("kind", STREAMS)
@pytest.mark.filterwarnings("error::DeprecationWarning", "ignore:Arrow output on a DB-API result")
def test_an_arrow_stream_trains_and_scores_as_a_frame_does(kind):
    frame, stream = ROWS.to_pandas(), STREAMS[kind]
    expected = BayesNetClassifier("tan").fit(frame, CLASSES).predict_proba(frame)
    model = BayesNetClassifier("tan").fit(stream(), pl.Series(CLASSES))
    assert list(model.feature_names_in_) == ROWS.column_names
    assert model.predict_proba(stream()) == pytest.approx(expected)
    assert model.network_.predict(stream()).posteriors == pytest.approx(expected)
    assert learn_network(stream()).model.variables == learn_network(frame).model.variables
