"""Tables as files, in and out."""

import csv
import gzip
import io
import json

import pandas as pd
import pyarrow as pa
import pytest

from tests.examples import RED_ROW, RED_ROW_YES
from tests.service.calls import ARROW, PARQUET, near, ok, refused, shares, succeeded
from tests.shared_data import data_path

NEW_CSV = "id,colour,size,zone\n007,red,1,NA\n=1+1,,1,NA\n9,,,\n"
NEW_YES = [RED_ROW_YES, 49 / 55, 7 / 12]
NEW = pd.read_csv(io.StringIO(NEW_CSV), dtype={"id": str}, keep_default_na=False, na_values=[""])
RAW_FILES = [
    "Raisin_Dataset.xlsx",
    "adult.data",
    "bank.csv",
    "biopics.csv",
    "labor.arff",
    "maternal-health-risk.csv",
    "penguins_raw.csv",
    "student-por.csv",
    "telco-customer-churn.csv",
    "titanic-train.csv",
    "winequality-red.csv",
    "zoo.arff",
]


def arrow_stream(frame):
    table, sink = pa.Table.from_pandas(frame), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def post(http, model, body, media_type="text/csv", accept="*/*", **params):
    headers = {"Content-Type": media_type, "Accept": accept}
    return http.post(f"/v1/models/{model}/predict", content=body, headers=headers, params=params)


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        (NEW_CSV, "text/csv; charset=utf-8"),
        (NEW_CSV, "application/x-www-form-urlencoded"),
        (gzip.compress(NEW_CSV.replace(",", ";").encode("utf-16")), "application/octet-stream"),
        (NEW.to_parquet(), PARQUET),
        (arrow_stream(NEW), ARROW),
        (NEW.to_json(orient="records", lines=True), "application/x-ndjson"),
        (NEW.to_json(orient="records", lines=True), "application/x-www-form-urlencoded"),
        (NEW.to_json(orient="records").encode("utf-8-sig"), "application/json"),
    ],
    ids=["csv", "untyped", "packed", "parquet", "arrow", "lines", "untyped lines", "list"],
)
def test_every_format_gives_the_same_answer(http, paint, body, media_type):
    answer = ok(post(http, paint, body, media_type, keep="id"))
    assert shares(answer) == near(NEW_YES)
    assert [one["keep"]["id"] for one in answer["predictions"]] == ["007", "=1+1", "9"]


@pytest.mark.parametrize(
    ("accept", "read", "formula"),
    [
        ("text/csv", lambda file: pd.read_csv(file, dtype={"id": str}), "'=1+1"),
        (f"text/html, {PARQUET};q=0.5", pd.read_parquet, "=1+1"),
        (ARROW, lambda file: pa.ipc.open_stream(file).read_pandas(), "=1+1"),
    ],
    ids=["csv", "parquet", "arrow"],
)
def test_the_answer_comes_in_the_accepted_type(http, paint, accept, read, formula):
    url, headers = f"/v1/models/{paint}/predict", {"Accept": accept}
    rows = json.loads(NEW.to_json(orient="records"))
    for request in (
        {"files": {"file": NEW_CSV.encode()}, "data": {"keep": "id"}},
        {"json": {"rows": rows, "keep": ["id"]}},
    ):
        response = http.post(url, headers=headers, **request)
        frame = read(io.BytesIO(response.content))
        assert response.headers["Content-Type"].partition(";")[0] in accept
        assert (response.headers["X-Model"], response.headers["X-Model-Version"]) == (paint, "1")
        assert frame["id"].tolist() == ["007", formula, "9"]
        assert frame["class"].tolist() == ["yes"] * 3
        assert frame["posterior_yes"].tolist() == near(NEW_YES)


def test_warnings_travel_in_a_header_as_plain_text(http, paint):
    response = post(http, paint, 'colour,size\n"żółty\r\nSet-Cookie: a",1\n'.encode(), accept="text/csv")
    absent, unseen = json.loads(response.headers["X-Warnings"])
    assert "zone" in absent and "żółty" in unseen
    assert "Set-Cookie" not in response.headers


def test_options_come_from_the_query_string(http, paint):
    answer = ok(post(http, paint, "red|1|NA\n", header="false", separator="|", costs='{"no": {"yes": 100}}'))
    assert (answer["predictions"][0]["class"], shares(answer)) == ("no", near([RED_ROW_YES]))
    refused(post(http, paint, NEW_CSV, seperator=";"), 422, "Did you mean 'separator'")


def test_a_long_chunked_file_keeps_its_order_and_warns_once(http, paint):
    rows = 400_000
    lines = (f"{at},{'red' if at % 1000 else f'tint{at}'},1,NA\n" for at in range(rows))
    content = ("id,colour,size,zone\n" + "".join(lines)).encode()
    response = post(http, paint, iter([content[:99], content[99:]]), accept=PARQUET, keep="id")
    frame = pd.read_parquet(io.BytesIO(response.content))
    assert frame["id"].astype(int).tolist() == list(range(rows))
    assert frame["posterior_yes"].round(9).value_counts().to_dict() == {
        round(RED_ROW_YES, 9): rows - rows // 1000,
        round(49 / 55, 9): rows // 1000,
    }
    assert len(json.loads(response.headers["X-Warnings"])) == 1
    refused(post(http, paint, content + b"1,red,1,NA,too,many\n", accept="text/csv"), 422)


def test_a_model_of_many_classes_takes_a_long_table_only_as_a_file(http, name):
    states = ", ".join(f"s{at}" for at in range(1000))
    network = f"""network N {{ }}
        variable y {{ type discrete [ 1000 ] {{ {states} }}; }}
        variable x {{ type discrete [ 2 ] {{ on, off }}; }}
        probability ( y ) {{ table {", ".join(["0.001"] * 1000)}; }}
        probability ( x | y ) {{ default 0.5, 0.5; (s7) 1, 0; (s8) 0, 1; }}"""
    ok(http.post(f"/v1/models/{name}/import", content=network, params={"target": "y"}), 201)
    refused(http.post(f"/v1/models/{name}/predict", json={"rows": [{}] * 5000}), 413, "as a file")
    answer = post(http, name, "x\n" + "on\n" * 4999 + "off\n", accept=PARQUET)
    assert pd.read_parquet(io.BytesIO(answer.content), columns=["class"])["class"].tolist() == [
        "s7"
    ] * 4999 + ["s8"]


def test_unusable_files_and_types_are_refused(http, paint):
    refused(post(http, paint, ""), 422, "empty")
    refused(post(http, paint, b"%PDF-1.7 and so on"), 422, "PDF")
    refused(post(http, paint, "height,weight\n1,2\n"), 422, "none of the model's columns")
    refused(post(http, paint, NEW_CSV, keep="key"), 422, "'key'")
    refused(post(http, paint, NEW_CSV, accept="image/png"), 406, "text/csv")
    refused(post(http, paint, "--x\r\nno end", "multipart/form-data; boundary=x"), 400, "multipart")
    url = f"/v1/models/{paint}/predict"
    refused(http.post(url, files={"data": NEW_CSV.encode()}), 422, "'file'")
    refused(
        http.post(url, files={"file": NEW_CSV.encode()}, data={"rows": json.dumps([RED_ROW])}),
        422,
        "exactly one",
    )


@pytest.mark.parametrize("file", RAW_FILES)
def test_public_files_train_and_predict_as_they_were_saved(http, name, file):
    facts = json.loads(data_path("raw", "index.json").read_text())[file]
    content = data_path("raw", file).read_bytes()
    dataset = ok(http.post("/v1/datasets", files={"file": (file, content)}), 201)
    assert (dataset["rows"], len(dataset["columns"])) == (facts["rows"], facts["columns"])
    target = facts["target"] if facts.get("header", True) else dataset["columns"][-1]["name"]
    request = {
        "name": name,
        "dataset": dataset["id"],
        "target": target,
        "learner": "tan",
        "evaluation": {"folds": 0},
    }
    succeeded(http, http.post("/v1/train", json=request))
    response = post(http, name, content, "application/octet-stream", "text/csv", keep=target)
    rows = list(csv.DictReader(io.StringIO(response.text)))
    assert len(rows) == facts["rows"]
    truth = f"input_{target}" if target == "class" else target
    right = sum(row["class"] == row[truth].strip() for row in rows)
    assert right > max(facts["classes"].values()) * 0.95
    assert len({row["class"] for row in rows}) > 1
