import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.examples import PAINT_CSV, RED_ROW, RED_ROW_YES
from tests.shared_data import data_path


def test_from_a_spreadsheet_to_a_changed_posterior_and_a_scored_file(console, http, name):
    page, titanic = console.page, data_path("raw", "titanic-train.csv").read_bytes()

    def survival(**row):
        answer = http.post(f"/v1/models/{name}/predict", json={"rows": [row]}).json()
        return answer["predictions"][0]["posterior"]["1"]

    console.open("")
    console.choose_file(titanic, "titanic.csv")
    expect(page.get_by_text("891 rows and 12 columns.")).to_be_visible()
    expect(console.field("Read Name as")).to_have_value("ignored")
    console.field("Read Pclass as").select_option("categorical")
    console.train(name, "Survived")
    expect(console.card("Leaderboard")).to_contain_text("naive_bayes")
    expect(console.card("Leaderboard").get_by_text("chosen", exact=True)).to_have_count(1)

    console.follow("Explore this model")
    console.shows("Survived", "1", survival())
    console.bar("Sex", "female").click()
    console.bar("Pclass", "1").click()
    console.field("Value of Age").fill("31")
    page.keyboard.press("Enter")
    after = survival(Sex="female", Pclass=1, Age=31)
    assert after > survival() + 0.3
    console.shows("Survived", "1", after)
    expect(console.section("Prediction")).to_contain_text(f"Survived: 1{after:.1%}")
    expect(console.section("Why").locator(".label").first).to_have_text("Sex: female")
    expect(console.section("Test next")).not_to_contain_text("Sex")
    assert console.card("Fare").locator(".bar").count() <= 7

    console.follow("Score")
    console.field("Columns to carry along").fill("PassengerId")
    console.choose_file(titanic, "titanic.csv")
    saved = console.download("Download the predictions")
    scored = pd.read_csv(saved.path())
    assert saved.suggested_filename == "titanic-predictions.csv"
    assert scored["PassengerId"].tolist() == list(range(1, 892))
    first = survival(Pclass=3, Sex="male", Age=22, SibSp=1, Parch=0, Fare=7.25, Embarked="S")
    assert scored["posterior_1"][0] == pytest.approx(first)


def test_corrections_and_options_reach_the_learner(console, http, name):
    page = console.page
    console.open("train")
    page.get_by_text("Drop a table here").wait_for()
    dropped = page.evaluate_handle(
        "text => { const data = new DataTransfer(); "
        "data.items.add(new File([text], 'Färg 2.csv')); return data }",
        PAINT_CSV,
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": dropped})
    expect(console.field("Model name")).to_have_value("Farg-2")
    console.press("More for size")
    console.field("Cuts").fill("1.5, 2.5")
    console.press("Done")
    console.field("Learner").select_option("naive_bayes")
    page.get_by_text("The learner's options").click()
    console.field("Smoothing").fill("-1")
    console.field("Target").select_option("y")
    console.field("Model name").fill(name)
    console.press("Train")
    console.complains("'smoothing': Must be greater")

    console.field("Smoothing").fill("1")
    console.press("Train")
    page.get_by_text("Explore this model").wait_for()
    answer = http.post(f"/v1/models/{name}/predict", json={"rows": [RED_ROW]}).json()
    assert answer["predictions"][0]["posterior"]["yes"] == pytest.approx(RED_ROW_YES)


def test_a_file_is_read_again_with_other_options(console):
    console.open("train")
    console.choose_file("")
    console.complains("empty")
    console.choose_file(PAINT_CSV)
    expect(console.page.get_by_text("10 rows and 4 columns.")).to_be_visible()
    console.page.get_by_text("How to read it").click()
    console.field("Header").select_option("no")
    console.press("Read again")
    expect(console.page.get_by_text("11 rows and 4 columns.")).to_be_visible()


def test_a_running_job_is_cancelled_and_the_form_is_kept(console, http, name):
    page = console.page
    console.open("train")
    console.choose_file(PAINT_CSV)
    console.field("Learner").select_option("bayesian_search")
    page.get_by_text("The learner's options").click()
    console.field("Restarts").fill("100000")
    console.field("Required").fill("colour -> y, size -> y")
    console.field("Model name").fill(name)
    console.press("Train")
    expect(page.get_by_role("progressbar")).to_be_visible()
    console.press("Cancel")
    expect(page.get_by_role("heading")).to_have_text(f"Training {name} cancelled")
    assert http.get(f"/v1/models/{name}").status_code == 404
    console.follow("Back to the form")
    expect(console.field("Restarts")).to_have_value("100000")


def test_a_failed_job_shows_its_cause(console, name):
    console.open("train")
    console.choose_file("x,y\n" + "a,same\nb,same\n" * 5)
    console.train(name, "y", "naive_bayes")
    console.complains("has one class")
