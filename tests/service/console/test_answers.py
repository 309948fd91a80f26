"""How sure an answer is, and why it is so."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.service.calls import ok, train


def trained(http, name):
    random = np.random.default_rng(0)
    cause = random.integers(3, size=300)
    rows = pd.DataFrame(
        {
            "y": np.array(["flu", "cold", "allergy"])[cause],
            "fever": np.where(random.random(300) < np.array([0.9, 0.3, 0.1])[cause], "high", "none"),
            "eyes": np.where(random.random(300) < np.array([0.2, 0.3, 0.9])[cause], "itchy", "calm"),
        }
    )
    return train(http, name, rows.to_dict("records"))["model"]


def test_a_prediction_has_its_interval_and_any_class_its_reasons(console, http, name):
    evidence = {"fever": "high", "eyes": "calm"}
    answer = ok(
        http.post(f"/v1/models/{trained(http, name)}/query", json={"evidence": evidence, "interval": 0.9})
    )
    low, high = answer["intervals"]["y"]["flu"]

    console.open(f"explore/{name}?e.fever=high&e.eyes=calm")

    why = console.section("Why")
    expect(console.section("Prediction")).to_contain_text(f"90% credible interval: {low:.1%} to {high:.1%}")
    expect(why).to_contain_text(f"to {answer['posteriors']['y']['flu']:.1%}.")
    expect(why.locator(".against")).to_have_count(0)
    console.field("State to speak for").select_option("allergy")
    expect(why).to_contain_text(f"to {answer['posteriors']['y']['allergy']:.1%}.")
    expect(why.locator(".against")).to_have_count(2)


def test_a_file_gets_its_extras_or_its_gaps_filled(console, http, name):
    console.open(f"score/{trained(http, name)}")
    console.choose_file("y,fever,eyes\nflu,,calm\nallergy,none,\n")
    console.page.get_by_text("More for each row").click()
    for box in console.page.locator("details").get_by_role("checkbox").all():
        box.check()

    scored = pd.read_csv(console.download("Download the predictions").path())
    filled = pd.read_csv(console.download("Or the table with its gaps filled").path())

    assert scored["reason_1"].tolist() == ["eyes", "fever"]
    assert (scored["low_flu"] < scored["posterior_flu"]).all() and "rarity" in scored
    assert filled[["fever", "eyes"]].to_dict("list") == {"fever": ["high", "none"], "eyes": ["calm", "itchy"]}


def test_a_column_shows_its_own_values_and_the_answer_speaks_for_the_rare_class(console, stack, name):
    rows = "0,0\n" * 60 + "0,1\n" * 3 + "1,0\n" * 25 + "1,1\n" * 12
    stack.train(name, "smoker,y\n" + rows, options={"smoothing": 1})
    console.open(f"explore/{name}")
    expect(console.card("smoker").locator(".label")).to_have_text(["0", "1"])
    console.press("Table of smoker")
    expect(console.card("Probabilities of smoker").get_by_role("row").first).to_have_text("yP(0)P(1)")
    console.page.keyboard.press("Escape")
    console.bar("smoker", "1").click()
    expect(console.section("Why")).to_contain_text("the odds of “1”")
    expect(console.section("Why").locator(".bar:not(.against) .label")).to_have_text("smoker: 1")
    expect(console.section("Prediction").locator(".verdict")).to_contain_text("y: 1")
    expect(console.section("Prediction")).to_contain_text("The model predicts “0”.")

    console.field("State to speak for").select_option("0")
    console.page.reload()
    expect(console.section("Prediction").locator(".verdict")).to_contain_text("y: 0")
    expect(console.section("Why").locator(".against .label")).to_have_text("smoker: 1")
