import pandas as pd
from playwright.sync_api import expect

from tests.engine.evaluation.tables import clinic
from tests.engine.learning.test_directions import collider_and_pair
from tests.service.calls import succeeded


def test_a_report_for_a_training_and_then_for_a_new_table(console, http, name):
    page, table = console.page, clinic(1500).replace({"Northgate": "<b>North</b>"})
    console.open("train")
    console.choose_file(table.to_csv(index=False))
    page.get_by_text("Evaluation", exact=True).click()
    console.field("Subgroups").fill("sex, site")
    console.field("Time").fill("seen")
    console.train(name, "y", "tan")
    expect(console.card("Metrics by site")).to_contain_text("<b>North</b>")
    metrics = http.get(f"/v1/models/{name}").json()["metrics"]
    interval = f"{metrics['auc_low']:.3f} to {metrics['auc_high']:.3f}"
    expect(console.card("The model beside simpler predictors")).to_contain_text(interval)
    expect(console.card("Metrics by seen").get_by_role("row")).to_have_count(6)
    expect(console.card("Metrics by features known")).to_contain_text(f"{metrics['auc_known_1']:.3f}")
    expect(page.get_by_role("img", name="Decision curve")).to_be_visible()
    assert len(pd.read_csv(console.download("Download the held-out predictions").path())) in range(745, 756)

    console.follow("Versions")
    console.follow("Report")
    expect(console.card("The model beside simpler predictors")).to_contain_text(interval)
    console.unfold("Evaluate it on new rows")
    console.choose_file(table[:500].to_csv(index=False))
    page.get_by_text("Subgroups, weights, groups and time").click()
    console.field("Subgroups").fill("smoker")
    console.press("Evaluate")
    expect(console.card("Metrics by smoker").get_by_role("row")).to_have_count(3)
    expect(page.get_by_text("The model was trained on")).to_be_visible()


def test_the_network_shows_open_directions_and_confidence(console, http, name):
    request = {"name": name, "learner": "bayesian_search", "options": {"bootstrap": 20}}
    succeeded(
        http, http.post("/v1/train", json={**request, "rows": collider_and_pair(110).to_dict("records")})
    )
    arcs = http.get(f"/v1/models/{name}").json()["arcs"]
    console.open(f"explore/{name}")
    expect(console.page.get_by_text("A hollow head")).to_be_visible()
    expect(console.page.locator(".arc.unsettled")).to_have_count(sum(not arc["settled"] for arc in arcs))
    shares = [f"{arc['confidence']:.0%}" for arc in arcs if arc["confidence"] < 1]
    expect(console.page.locator(".confidence")).to_have_text(shares)
