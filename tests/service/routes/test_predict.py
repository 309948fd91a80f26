"""What a value means, from a JSON request to the posterior."""

import json

import pytest

from tests.examples import ADD_ONE, PAINT_CSV, RED_ROW, RED_ROW_YES, paint_rows
from tests.service.calls import near, ok, predict, refused, shares, succeeded, train

NO_COLOUR = {"size": 1, "zone": "NA"}


def test_the_answer_has_the_documented_shape(http, paint):
    assert predict(http, paint, RED_ROW) == {
        "model": paint,
        "version": 1,
        "predictions": [{"class": "yes", "posterior": near({"yes": RED_ROW_YES, "no": 1 - RED_ROW_YES})}],
        "exact": True,
        "warnings": [],
    }
    assert predict(http, paint)["predictions"] == []


def test_an_unseen_category_is_summed_out_and_named(http, paint):
    answer = predict(http, paint, {**RED_ROW, "colour": "violet"}, RED_ROW)
    assert shares(answer) == near([49 / 55, RED_ROW_YES])
    [warning] = answer["warnings"]
    assert "colour" in warning and "violet" in warning


def test_absent_null_and_empty_cells_are_summed_out(http, paint):
    rows = [RED_ROW, {}, NO_COLOUR, {**RED_ROW, "colour": None}, {**RED_ROW, "colour": ""}, RED_ROW]
    assert shares(predict(http, paint, *rows)) == near([RED_ROW_YES, 7 / 12, *[49 / 55] * 3, RED_ROW_YES])


def test_a_telling_gap_is_a_state_but_an_absent_key_is_not(http, name):
    counts = {
        ("yes", None): 80,
        ("yes", "a"): 10,
        ("yes", "b"): 10,
        ("no", None): 10,
        ("no", "a"): 45,
        ("no", "b"): 45,
    }
    table = [{"note": note, "y": y} for (y, note), count in counts.items() for _ in range(count)]
    train(http, name, table, gaps="learn")
    rows = [{"note": None}, {"note": ""}, {}]
    assert shares(predict(http, name, *rows)) == near([81 / 92, 81 / 92, 1 / 2])
    assert shares(predict(http, name, *rows, gaps="unknown")) == near([1 / 2] * 3)
    nodes = {node["name"]: node for node in ok(http.get(f"/v1/models/{name}"))["nodes"]}
    assert nodes["note"]["gap_state"]


def test_three_spellings_are_one_state_in_any_process(http, guarded, paint):
    for client in (http, guarded):
        answer = predict(client, paint, {"size": 1}, {"size": 1.0}, {"size": "1"})
        assert (shares(answer), answer["warnings"]) == (near([196 / 241] * 3), [])


@pytest.mark.parametrize(("yes", "no"), [(1, 0), ("1", "0"), (True, False)])
def test_labels_come_back_as_they_were_typed(http, name, yes, no):
    rows = [{**row, "y": yes if row["y"] == "yes" else no} for row in paint_rows()]
    train(http, name, rows, **ADD_ONE)
    [prediction] = predict(http, name, RED_ROW)["predictions"]
    assert (prediction["class"], type(prediction["class"])) == (yes, type(yes))
    assert prediction["posterior"][json.dumps(yes).strip('"')] == near(RED_ROW_YES)


@pytest.mark.parametrize("word", ["NA", "None"])
def test_na_in_a_csv_file_is_a_word(http, name, word):
    form = {field: value if isinstance(value, str) else json.dumps(value) for field, value in ADD_ONE.items()}
    file = PAINT_CSV.replace("NA", word).encode()
    succeeded(http, http.post("/v1/train", files={"file": file}, data={"name": name, "target": "y", **form}))
    assert shares(predict(http, name, {"zone": word}, {"zone": None})) == near([21 / 29, 7 / 12])


def test_order_extra_keys_and_the_class_column_change_nothing(http, paint, name):
    train(http, name, [dict(reversed(row.items())) for row in paint_rows()], **ADD_ONE)
    rows = [dict(reversed(RED_ROW.items())), {**RED_ROW, "ref": "k7"}, {**RED_ROW, "y": "no"}]
    for model in (paint, name):
        assert shares(predict(http, model, *rows)) == near([RED_ROW_YES] * 3)


def test_bins_close_on_the_right_and_text_is_no_number(http, name):
    values = {"a": (1, 5, 10), "b": (12, 15, 20), "c": (25, 30, 40)}
    train(
        http, name, [{"x": x, "y": y} for y in values for x in values[y]], columns={"x": {"cuts": [10, 20]}}
    )
    found = predict(http, name, *({"x": x} for x in (-1e9, 1, 10, 10.000001, 20, 40, 1e9)))["predictions"]
    assert [one["class"] for one in found] == list("aaabbcc")
    assert [one["posterior"][one["class"]] for one in found] == near([2 / 3] * 7)
    refused(
        http.post(f"/v1/models/{name}/predict", json={"rows": [{"x": 1}, {"x": "tall"}]}), 422, "'x'", "tall"
    )


def test_rows_with_gaps_still_count_in_training(http, name):
    more = [
        {"colour": None, "size": 1, "zone": "NA", "y": "yes"},
        {"colour": None, "size": 3, "zone": "EU", "y": "no"},
    ]
    train(http, name, paint_rows() + more, **ADD_ONE)
    assert shares(predict(http, name, RED_ROW)) == near([1960 / 2041])


def test_names_that_mlflow_or_a_template_would_choke_on(http, name):
    labels, size = {"yes": ">=5k (a)", "no": '<5k (a) "%b" 100%'}, "size [m²], %"
    rows = [
        {"colour": row["colour"], size: row["size"], "zone": row["zone"], "y": labels[row["y"]]}
        for row in paint_rows()
    ]
    job = train(http, name, rows, columns={size: {"kind": "categorical"}})
    assert job["per_class"].keys() == set(labels.values())
    [prediction] = predict(http, name, {"colour": "red", size: 1, "zone": "NA", "id": "5%s"}, keep="id")[
        "predictions"
    ]
    posterior = near({labels["yes"]: RED_ROW_YES, labels["no"]: 1 - RED_ROW_YES})
    assert prediction == {"class": labels["yes"], "posterior": posterior, "keep": {"id": "5%s"}}
    request = {"dataframe_records": [{"colour": "red", size: 1, "zone": "NA"}] * 2}
    for flat in ok(http.post(f"/v1/models/{name}/invocations", json=request))["predictions"]:
        assert flat.pop("class") == labels["yes"]
        assert {column.removeprefix("posterior_"): share for column, share in flat.items()} == posterior
    drawn = ok(http.post(f"/v1/models/{name}/sample", json={"rows": 200}))["rows"]
    assert {row["y"] for row in drawn} == set(labels.values()) and all(size in row for row in drawn)


def test_costs_change_the_class_and_a_prior_changes_the_posterior(http, paint):
    [costly] = predict(http, paint, RED_ROW, costs={"no": {"yes": 100}})["predictions"]
    assert (costly["class"], costly["posterior"]["yes"]) == ("no", near(RED_ROW_YES))
    assert shares(predict(http, paint, {}, RED_ROW, class_prior={"yes": 1, "no": 1})) == near(
        [1 / 2, 1225 / 1333]
    )


def test_kept_cells_go_back_as_they_came(http, paint):
    answer = predict(http, paint, {**RED_ROW, "id": 7}, {**RED_ROW, "id": "007"}, RED_ROW, keep=["id"])
    assert [one["keep"] for one in answer["predictions"]] == [{"id": 7}, {"id": "007"}, {"id": None}]


def test_reading_options_apply_to_rows_too(http, paint):
    answer = predict(http, paint, {**RED_ROW, "colour": "blue"}, missing_values=["blue"])
    assert shares(answer) == near([49 / 55])


def test_curl_needs_no_content_type(http, paint):
    body = json.dumps({"rows": [RED_ROW], "costs": {"no": {"yes": 100}}})
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (
        ok(http.post(f"/v1/models/{paint}/predict", content=body, headers=headers))["predictions"][0]["class"]
        == "no"
    )


def test_a_request_with_no_content_type_loses_no_field(http, paint):
    url, even = f"/v1/models/{paint}/predict", {"yes": 1, "no": 1}
    marked = json.dumps({"rows": [{}], "class_prior": even}).encode("utf-8-sig")
    assert shares(ok(http.post(url, content=marked))) == near([1 / 2])
    refused(http.post(url, content=json.dumps({"class_priors": even, "rows": [{}]})), 422, "'class_prior'")
    refused(http.post(url, content=json.dumps({"data": [{}], "class_prior": even})), 422, "'rows'")


def test_json_lines_are_a_file_whatever_their_keys(http, paint):
    line = json.dumps({"costs": 5, **RED_ROW}) + "\n"
    assert shares(ok(http.post(f"/v1/models/{paint}/predict", content=line * 2))) == near([RED_ROW_YES] * 2)


@pytest.mark.parametrize(
    ("body", "status", "word"),
    [
        ('{"rows": [{"colour": "red"', 400, "not valid JSON"),
        ('{"rows": [{"size": NaN}]}', 400, "null"),
        ('{"rows": ' + "[" * 5000 + "]" * 5000 + "}", 400, "JSON"),
        ('{"rows": [{"size": ' + "[" * 1000 + "]" * 1000 + "}]}", 422, "size"),
        ("", 422, "rows"),
        ("7", 422, "object"),
        ('{"rows": {"size": 1}}', 422, "list"),
        ('{"rows": [{}, 3]}', 422, "Row 2"),
        ('{"colour": "red"}', 422, "'rows'"),
        ('{"row": [{}]}', 422, "Did you mean 'rows'"),
        ('{"rows": [{"height": 3}]}', 422, "height"),
        ('{"rows": [{}], "gaps": "maybe"}', 422, "gaps"),
        ('{"rows": [{}], "keep": ["id"]}', 422, "'id'"),
        ('{"rows": [{"size": 1, "id": [[]]}], "keep": ["id"]}', 422, "'id'"),
        ('{"rows": [{}], "missing_values": [[]]}', 422, "missing_values"),
        ('{"rows": [{}], "costs": {"perhaps": {"yes": 1}}}', 422, "perhaps"),
        ('{"file": "paint.csv"}', 422, "file itself"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_name_their_cause(http, paint, body, status, word):
    headers = {"Content-Type": "application/json"}
    refused(http.post(f"/v1/models/{paint}/predict", content=body, headers=headers), status, word)


def test_unknown_models_versions_and_aliases(http, paint):
    for ref, status in [("nobody", 404), (f"{paint}:9", 404), (f"{paint}@staging", 404), ("a b", 422)]:
        refused(http.post(f"/v1/models/{ref}/predict", json={"rows": [{}]}), status)
