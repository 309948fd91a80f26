"""A numeric target, and the numbers of any numeric node."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.engine.numeric.tables import stays
from tests.service.calls import ok, predict, train
from tests.service.monitoring.conftest import records

DOSE_BIF = """network N { }
variable Drug { type discrete [ 2 ] { no, yes }; }
variable Days { type discrete [ 3 ] { 2, 4, 10 }; }
probability ( Drug ) { table 0.5, 0.5; }
probability ( Days | Drug ) { (no) 0.2, 0.3, 0.5; (yes) 0.6, 0.3, 0.1; }
"""


def test_a_number_is_trained_reported_asked_and_scored(console, http, name):
    page, table, row = console.page, stays(), {"ward": "surgical", "age": 70}
    console.open("train")
    console.choose_file(table.to_csv(index=False))
    console.field("Target").select_option("y")
    expect(console.field("Predict it as")).to_have_value("numeric")
    console.train(name, "y", "tan")
    expect(console.card("The model beside simpler predictors")).to_contain_text("Linear regression")
    metrics = ok(http.get(f"/v1/models/{name}"))["metrics"]
    for text in (f"RMSE{metrics['rmse']:.3g}", f"Cover{metrics['cover']:.3f}"):
        expect(page.locator(".tiles")).to_contain_text(text)
    expect(page.get_by_role("img", name="Means")).to_be_visible()

    console.follow("Explore this model")
    console.field("Chance of more than").fill("15")
    page.keyboard.press("Enter")
    console.bar("ward", "surgical").click()
    console.field("Value of age").fill("70")
    page.keyboard.press("Enter")
    (answer,) = predict(http, name, row, above=[15])["predictions"]
    (chance,), quantiles = answer["above"].values(), answer["quantiles"]
    interval = f"90% interval{quantiles['0.05']:.4g} to {quantiles['0.95']:.4g}"
    for text in (f"y: mean{answer['mean']:.4g}", interval, f"Chance of more than{chance:.1%}"):
        expect(console.section("Prediction")).to_contain_text(text)
    explained = ok(http.post(f"/v1/models/{name}/explain", json={"row": row}))
    parts = [float(text) for text in console.section("Why").locator(".share").all_inner_texts()]
    assert sum(parts) == pytest.approx(answer["mean"] - explained["prior_mean"], abs=0.02)
    console.press("Take back age: 70")
    expect(console.section("Test next").locator(".label").first).to_have_text("age")

    console.follow("Score")
    console.field("Quantiles").fill("0.25, 0.75")
    console.field("Above").fill("15")
    console.choose_file("id,ward,age\n7,surgical,70\n")
    scored = pd.read_csv(console.download("Download the predictions").path())
    assert list(scored) == ["id", "mean", "quantile_0.25", "quantile_0.75", "above_15"]
    assert scored.loc[0, ["mean", "above_15"]].tolist() == pytest.approx([answer["mean"], chance])


def test_a_column_of_few_numbers_is_classes_until_the_user_says_otherwise(console, http, name):
    console.open("train")
    console.choose_file("x,y\n" + "a,1\na,2\nb,3\nb,4\n" * 10)
    console.field("Target").select_option("x")
    expect(console.field("Predict it as")).to_be_hidden()
    console.field("Target").select_option("y")
    expect(console.field("Predict it as")).to_have_value("categorical")
    console.field("Predict it as").select_option("a number")
    console.field("Model name").fill(name)
    console.field("Learner").select_option("naive_bayes")
    console.press("Train")
    console.follow("Explore this model")
    expect(console.section("Prediction")).to_contain_text("y: mean2.5")


def test_any_numeric_node_has_a_mean_and_an_effect_on_it(console, imported):
    console.open(f"explore/{imported(DOSE_BIF)}?about=Days&e.Drug=yes&above=3")
    expect(console.section("Prediction")).to_contain_text("Days: mean3.4")
    expect(console.section("Prediction")).to_contain_text("Chance of more than40.0%")
    expect(console.section("Why").locator(".bar")).to_have_text("Drug: yes\N{MINUS SIGN}1.6")
    console.press("Intervene…")
    console.field("Node to set").select_option("Drug")
    expect(console.card("The effect of Drug")).to_contain_text("no6.66.6yes3.4\N{MINUS SIGN}3.23.4")
    console.page.keyboard.press("Escape")
    console.field("State to speak for").select_option("10")
    expect(console.section("Prediction").locator(".verdict")).to_have_text("Days: 1010.0%")


def test_a_number_is_watched_looked_up_and_replayed(console, http, name):
    page, rows = console.page, stays(300, seed=1).rename_axis("id").reset_index()
    train(http, name, records(stays()))
    ok(http.put(f"/v1/models/{name}/logging", json={"enabled": True, "id_column": "id"}))
    answers = predict(http, name, *records(rows.drop(columns="y")))["predictions"]
    ok(http.post(f"/v1/models/{name}/outcomes", json={"rows": records(rows[["id", "y"]])}))

    console.open(f"monitor/{name}")
    expect(page.get_by_role("figure", name="Mean absolute error")).to_contain_text(
        "ExpectedBy outcomesHeld out"
    )
    expect(page.get_by_role("figure", name="Cover of the 90% interval")).to_be_visible()
    expect(page.get_by_role("figure", name="Predicted mean")).to_be_visible()
    console.unfold("Look up a prediction")
    console.field("Id").fill("7")
    console.press("Look up")
    expect(page.get_by_text(f"answered a mean of {answers[7]['mean']:.4g} (5.0%: ")).to_be_visible()
    console.unfold("Try another version")
    console.field("Version").fill("1")
    console.press("Replay the log")
    expect(page.get_by_text("On 300 logged rows, its mean differs by")).to_be_visible()
    expect(console.card("Who was nearer").get_by_role("row")).to_have_count(3)
