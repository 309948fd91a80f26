"""Versions, aliases, descriptions and network files."""

import gzip

import pytest

from bnserve.formats.interchange import FORMATS
from tests.examples import ADD_ONE, LAMP_BIF, PAINT_CSV, RED_ROW, RED_ROW_YES, paint_rows
from tests.service.calls import near, ok, predict, refused, shares, train

SWAPPED = [{**row, "y": {"yes": "no", "no": "yes"}[row["y"]]} for row in paint_rows()]


def test_promotion_rollback_and_deletion(http, name):
    base = f"/v1/models/{name}"
    train(http, name)
    train(http, name, SWAPPED, **ADD_ONE)
    assert predict(http, name, RED_ROW)["version"] == 1
    move = ok(http.put(f"{base}/aliases/champion", json={"version": 2}))
    assert (move["model"], move["alias"], move["version"], move["previous"]) == (name, "champion", 2, 1)
    ok(http.put(f"{base}/aliases/old", json={"version": 1}))
    for ref, share in [(name, 1 - RED_ROW_YES), (f"{name}:1", RED_ROW_YES), (f"{name}@old", RED_ROW_YES)]:
        assert shares(predict(http, ref, RED_ROW)) == near([share])
    assert ok(http.get(f"{base}/aliases/old")) == {"model": name, "alias": "old", "version": 1}
    assert [one["alias"] for one in ok(http.get(f"{base}/aliases"))["items"]] == ["champion", "old"]
    assert [one["version"] for one in ok(http.get(f"{base}/alias-history"))["items"]] == [1, 2, 1]

    first = ok(http.get(f"{base}/versions", params={"limit": 1}))
    second = ok(http.get(f"{base}/versions", params={"limit": 1, "page": first["next_page"]}))
    assert [page["items"][0]["version"] for page in (first, second)] == [2, 1]
    assert "compare-runs" in first["comparison_url"]

    refused(http.delete(f"{base}/versions/1"), 409, "old")
    refused(http.delete(f"{base}:1"), 422, "versions/NUMBER")
    refused(http.delete(base, params={"version": 1}), 422, "no fields", "'version'")
    refused(http.request("DELETE", base, json={"version": 1}), 422, "no fields", "'version'")
    refused(http.get(base, params={"version": 1}), 422, "no fields", "'version'")
    assert [http.delete(f"{base}/{part}").status_code for part in ("aliases/old", "versions/1")] == [204, 204]
    refused(http.get(f"{base}/versions/1"), 404)
    assert http.delete(base).status_code == 204
    refused(http.post(f"{base}/predict", json={"rows": [RED_ROW]}), 404, name)


def test_bad_alias_requests(http, paint):
    base = f"/v1/models/{paint}/aliases"
    refused(http.put(f"{base}/staging", json={"version": 9}), 404, "9")
    refused(http.put(f"{base}/staging", json={"version": 1.5}), 422, "version")
    refused(http.put(f"{base}/latest", json={"version": 1}), 422, "latest")
    refused(http.get(f"{base}/staging"), 404, "staging")
    refused(http.get("/v1/models", params={"limit": 0}), 422, "limit")


def test_a_model_is_described_and_listed(http, paint):
    model = ok(http.get(f"/v1/models/{paint}"))
    assert (model["model"], model["version"], model["learner"], model["target"]) == (
        paint,
        1,
        "naive_bayes",
        "y",
    )
    assert (sorted(model["classes"]), model["aliases"]) == (["no", "yes"], ["champion"])
    assert sorted(model["features"]) == sorted(model["markov_blanket"]) == ["colour", "size", "zone"]
    assert {(arc["parent"], arc["child"]) for arc in model["arcs"]} == {
        ("y", one) for one in model["features"]
    }
    listed = {one["name"]: one for one in ok(http.get("/v1/models", params={"limit": 1000}))["items"]}
    assert listed[paint]["champion"]["metrics"]["accuracy"] == model["metrics"]["accuracy"]


def test_a_description_has_the_settings_and_the_rule_that_they_led_to(http, name):
    rows = [
        {"x": at % 7, "dose": at % 2 * 2.5, "y": "yes" if at % 7 + at % 3 > 6 else "no"} for at in range(210)
    ]
    asked = {
        "learner": "bayesian_search",
        "options": {"required": [["x", "y"]]},
        "columns": {"x": {"keep": True}},
        "missing_values": ["-99"],
        "positive_class": "yes",
        "sensitivity": 0.9,
    }
    threshold = train(http, name, rows, **asked)["validation"]["threshold"]
    model = ok(http.get(f"/v1/models/{name}"))
    assert model["settings"] == asked
    assert model["decision"] == {
        "set_by": "sensitivity",
        "positive_class": "yes",
        "threshold": threshold["probability"],
        "reached": threshold["reached"],
    }
    numbers = {node["name"]: (node["span"], node["whole"], node["few_numbers"]) for node in model["nodes"]}
    assert numbers["x"] == ([0, 6], True, list(range(7))) and numbers["dose"] == ([0, 2.5], False, [0, 2.5])


def test_an_imported_networks_positive_class_is_its_rarest(http, lamp):
    model = ok(http.get(f"/v1/models/{lamp}"))
    assert model["settings"] == {}
    assert model["decision"] == {
        "set_by": "most_probable",
        "positive_class": "yes",
        "threshold": 0.5,
        "reached": {},
    }


def test_a_files_columns_are_named(http):
    assert ok(http.post("/v1/columns", content='id;"Name; full"\n1;a\n')) == {"columns": ["id", "Name; full"]}


def test_a_table_is_given_on_request(http, lamp):
    table = ok(http.get(f"/v1/models/{lamp}/table", params={"node": "Lamp"}))
    assert (table["parents"], table["states"]) == (["Fault"], ["on", "off"])
    assert table["rows"][1] == {"given": ["no"], "probabilities": near([0.2, 0.8])}
    refused(http.get(f"/v1/models/{lamp}/table", params={"node": "Lamb"}), 422, "Lamp")


@pytest.mark.parametrize("format", ["bif", "xmlbif", "xdsl", "net", "json"])
def test_an_export_imports_to_the_same_answers(http, lamp, name, format):
    exported = http.get(f"/v1/models/{lamp}/export", params={"format": format})
    assert (
        exported.headers["Content-Disposition"]
        == f'attachment; filename="{lamp}-1{FORMATS[format].suffixes[0]}"'
    )
    headers = {"Content-Type": exported.headers["Content-Type"]}
    imported = ok(http.post(f"/v1/models/{name}/import", content=exported.content, headers=headers), 201)
    assert (imported["model"], imported["version"], imported["warnings"]) == (name, 1, [])
    assert shares(predict(http, name, {"Lamp": "on"})) == near([108 / 209])


def test_a_repeated_import_is_one_version(http, name):
    request = {"files": {"file": gzip.compress(LAMP_BIF.encode())}, "headers": {"Idempotency-Key": "once"}}
    assert [ok(http.post(f"/v1/models/{name}/import", **request), 201)["version"] for _ in range(2)] == [1, 1]
    refused(http.post(f"/v1/models/{name}/predict", json={"rows": [{}]}), 422, "no target")


def test_bad_imports_and_exports(http, lamp, name):
    url = f"/v1/models/{name}/import"
    refused(http.post(url, content=LAMP_BIF.replace("0.5, 0.3, 0.2", "0.5, 0.3, 0.1")), 422, "Age")
    refused(http.post(url, content=LAMP_BIF, params={"target": "Falt"}), 422, "Fault")
    refused(http.post(url, files={"target": (None, "Fault")}), 422, "network file")
    refused(http.get(f"/v1/models/{name}"), 404)
    refused(http.get(f"/v1/models/{lamp}/export", params={"format": "pdf"}), 422, "xdsl")
    assert http.get(f"/v1/models/{lamp}/export", params={"format": "dot"}).text.startswith("digraph")


def test_evaluation_takes_rows_a_file_or_a_dataset(http, paint):
    url, dataset = f"/v1/models/{paint}/evaluate", ok(http.post("/v1/datasets", content=PAINT_CSV), 201)["id"]
    classes = [one["class"] for one in predict(http, paint, *paint_rows())["predictions"]]
    accuracy = sum(found == row["y"] for found, row in zip(classes, paint_rows(), strict=True)) / 10
    for request in ({"json": {"rows": paint_rows()}}, {"content": PAINT_CSV}, {"json": {"dataset": dataset}}):
        result = ok(http.post(url, **request))
        assert (result["version"], result["rows"], result["metrics"]["accuracy"]) == (1, 10, near(accuracy))
    assert ok(http.post(url, params={"dataset": dataset}))["dataset"] == dataset
    assert ok(http.post(url, data={"dataset": dataset}))["dataset"] == dataset
    refused(http.post(url), 422, "empty")
    refused(http.post(url, json={"rows": [RED_ROW]}), 422, "'y'")
