"""The OpenAPI document tells the truth, and its page works offline."""

import os
import re

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.examples import LAMP_BIF, PAINT_CSV, RED_ROW, paint_rows
from tests.service.calls import ok, refused, succeeded, train
from tests.stack import PATIENCE

EXAMPLES = int(os.environ.get("BNSERVE_TEST_EXAMPLES", 4))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def schema(api):
    return schemathesis.openapi.from_url(f"{api.url}/openapi.json")


def test_the_docs_load_nothing_from_another_host(http):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', http.get("/docs").text)
    assert len(addresses) == 3
    assert all(address.startswith("/docs/") and http.get(address).is_success for address in addresses)


def test_unknown_paths_and_methods_get_problem_json(http):
    refused(http.get("/v1/modles"), 404, "/docs")
    response = http.get("/v1/train")
    refused(response, 405, "POST")
    assert response.headers["Allow"] == "POST"


def test_generated_requests_get_documented_answers(schema, http, name):
    schema.validate()
    job = train(http, name)
    known = {"ref": name, "name": name, "id": job["id"], "alias": "generated"}
    # A real name lets a request get past the 404, but the model must outlast the other operations.
    for operation in sorted(
        (result.ok() for result in schema.get_all_operations()), key=lambda one: one.method == "delete"
    ):
        cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(cases, st.sampled_from([True, True, True, False]))
        def check(case, is_real):
            if is_real and case.path_parameters:
                case.path_parameters |= {key: known.get(key, 1) for key in case.path_parameters}
            case.call_and_validate(checks=CHECKS)

        check()


def test_real_answers_match_their_schemas(schema, http, paint, name):
    job = train(
        http, name, promote="if_better", learner="auto", options={"candidates": ["naive_bayes", "tan"]}
    )
    dataset = ok(http.post("/v1/datasets", content=PAINT_CSV), 201)["id"]
    model, rows = f"/v1/models/{paint}", {"rows": paint_rows()}
    requests = [
        ("POST", "/v1/datasets", {"json": rows}),
        ("GET", f"/v1/datasets/{dataset}", {}),
        ("GET", f"/v1/jobs/{job['id']}", {}),
        ("POST", f"{model}/predict", {"json": {**rows, "keep": "y"}}),
        ("POST", f"{model}/evaluate", {"json": rows}),
        ("POST", f"{model}/query", {"json": {"evidence": RED_ROW}}),
        ("POST", f"{model}/query", {"json": {"cases": [{}]}}),
        ("POST", f"{model}/explain", {"json": {"row": RED_ROW}}),
        *(("POST", f"{model}/{question}", {}) for question in ("most-probable", "next-test", "sample")),
        *(("GET", f"{model}/{part}", {}) for part in ("versions", "versions/1", "aliases", "alias-history")),
        ("GET", f"{model}/table", {"params": {"node": "size"}}),
        ("POST", f"/v1/models/{name}/import", {"content": LAMP_BIF}),
        ("PUT", f"/v1/models/{name}/aliases/staging", {"json": {"version": 2}}),
        *(
            ("GET", path, {})
            for path in (model, f"/v1/models/{name}:2", "/v1/models", "/v1/jobs", "/v1/datasets")
        ),
    ]
    for method, path, content in requests:
        response = http.request(method, path, **content)
        assert response.is_success, response.text
        response.request.read()
        schema.find_operation_by_path(method, path).validate_response(response)


def test_every_example_body_works(stack):
    """With the example in each part of its path. Only the default model and a version are ours to name."""
    api = stack.start_api(default_model="example")
    with httpx.Client(base_url=api.url, timeout=PATIENCE, trust_env=False) as http:
        requests = {}
        for template, operations in ok(http.get("/openapi.json"))["paths"].items():
            parts = {one["name"]: one.get("example", 1) for one in operations.pop("parameters", ())}
            for method, operation in operations.items():
                if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                    requests[method, template.format(**parts)] = body["example"]
        succeeded(http, http.post("/v1/train", json=requests["post", "/v1/train"]))
        answers = {where: http.request(*where, json=body) for where, body in requests.items()}
    api.kill()
    assert len(answers) >= 15
    # The example model is a classifier, whose arcs are no causes.
    refused(answers.pop(("post", "/v1/models/example/effect")), 422, "not known to be causes")
    for question in ("decide", "value-of-information", "decision-sensitivity"):
        refused(answers.pop(("post", f"/v1/models/example/{question}")), 422, "no utilities")
    for_one_network = answers.pop(("post", "/v1/models/example/sensitivity"))
    assert for_one_network.is_success or "tables of one network" in for_one_network.text
    assert {where: answer.text for where, answer in answers.items() if not answer.is_success} == {}
