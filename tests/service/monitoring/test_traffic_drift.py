"""Drift of a served version's traffic, over HTTP and in Prometheus."""

import re
import time

import httpx
import pytest

from bnserve.monitoring.tally import answers_of
from bnserve_service.process.metrics import Metrics
from bnserve_store.monitoring.periods import DAY, HOUR, period_start
from tests.customers import customers
from tests.deployment.manifests import render
from tests.service.calls import ok, predict, refused
from tests.service.monitoring.conftest import records
from tests.stack import PATIENCE, wait_until


def in_days(rows):
    return rows.assign(tenure=rows["tenure"] * 30)


def test_a_changed_unit_shows_with_no_set_up(http, churn, name):
    rows = in_days(customers(600, 1))
    for row in records(rows[:30]):
        predict(http, name, row)
    ok(http.post(f"{churn}/predict", content=rows[30:].to_csv(index=False)))

    report = ok(http.get(f"{churn}/drift"))
    assert (report["rows"], report["drifted"], list(report["features"])) == (600, True, ["tenure"])
    assert "unit" in report["features"]["tenure"]["summary"]
    assert sum(period["rows"] for period in report["periods"]) == 600

    of_table = ok(http.post(f"{churn}/drift", json={"rows": records(rows)}))
    assert of_table["features"] == report["features"]
    assert of_table["expected_accuracy"] == pytest.approx(report["expected_accuracy"])
    assert ok(http.get(f"{churn}/drift"))["rows"] == 600  # a table is no traffic

    labels = f'model="{name}",version="1"'
    text = wait_until(
        lambda: f"bnserve_drift_rows{{{labels}}} 600" in (text := http.get("/metrics").text) and text
    )
    assert f"bnserve_drift_detected{{{labels}}} 1.0" in text
    assert re.findall(rf'distance{{feature="(\w+)",{labels}}}', text) == ["tenure"]


def test_each_period_is_judged_alone_and_a_few_rows_are_not_shown(http, stack, churn, name):
    loaded, today = stack.store.cache.get(name), period_start(int(time.time()), "day")
    traffic = {3: customers(500, 1), 2: in_days(customers(500, 2)), 1: customers(5, 3)}
    for days_ago, rows in traffic.items():
        found = loaded.net.predict(rows)
        counts = loaded.net.monitor.tallier.count(found.readings, *answers_of([found]))
        for _ in range(2):  # as after a timeout
            stack.store.counts.write(loaded.version, today - days_ago * DAY + HOUR, "a process", counts)

    periods = ok(http.get(f"{churn}/drift"))["periods"]
    assert [(one["rows"], list(one["features"])) for one in periods] == [
        (500, []),
        (500, ["tenure"]),
        (5, []),
    ]
    assert (periods[2]["classes"], periods[2]["expected_accuracy"]) == ({}, None)
    before = ok(http.get(f"{churn}/drift", params={"until": periods[1]["start"]}))
    assert (before["rows"], before["drifted"]) == (500, False)
    few = ok(http.get(f"{churn}/drift", params={"since": periods[2]["start"]}))
    assert (few["rows"], few["stable"], few["classes"]) == (5, {}, None)
    refused(http.get(f"{churn}/drift", params={"since": "last week"}), 422, "since", "30d")
    refused(http.get(f"{churn}/drift", params={"since": "1d", "until": "2d"}), 422, "earlier")


def test_processes_add_up_and_one_that_stops_loses_nothing(http, stack, logged, name):
    other, rows = stack.start_api(), records(customers(60, 1))
    with httpx.Client(base_url=other.url, timeout=PATIENCE, trust_env=False) as client:
        predict(client, name, *rows[:25])
    other.process.terminate()
    other.process.wait()
    predict(http, name, *rows[25:])
    assert ok(http.get(f"{logged}/drift"))["rows"] == 60
    state = ok(http.get(f"{logged}/logging"))
    assert (state["logged"], state["lost"], state["interruptions"]) == (60, 0, 0)


def test_an_imported_network_is_watched_by_its_tables(http, lamp):
    sample = ok(http.post(f"/v1/models/{lamp}/sample", json={"rows": 300}))["rows"]
    report = ok(http.post(f"/v1/models/{lamp}/drift", json={"rows": sample}))
    assert (report["drifted"], report["held_out_accuracy"]) == (False, None)
    assert report["stable"]
    assert "own tables" in report["warnings"][0]


def test_the_alert_rules_use_metrics_that_exist(stack):
    (rules,) = render("base", "components/alerts").of_kind("PrometheusRule").values()
    expressions = " ".join(rule["expr"] for group in rules["spec"]["groups"] for rule in group["rules"])
    used, metrics = set(re.findall(r"bnserve_\w+", expressions)), Metrics(stack.store)
    metrics.count_lost("churn", "log", 1)
    assert len(used) == 7
    assert used <= set(re.findall(r"# TYPE (\w+)", metrics.exposition().decode()))
