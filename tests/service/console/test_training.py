import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.engine.evaluation.tables import clinic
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
    console.train(name, "Name")
    console.complains("“Name” is left out, because its values rarely repeat")
    console.train(name, "Survived")
    expect(console.card("Leaderboard")).to_contain_text("naive_bayes")
    expect(console.card("Leaderboard").get_by_text("chosen", exact=True)).to_have_count(1)
    job = http.get("/v1/jobs/" + page.url.rpartition("/")[2]).json()
    behind = next(line for line in job["leaderboard"] if line["learner"] == "naive_bayes")
    loser = (
        console.card("Leaderboard").get_by_role("row").filter(has=page.get_by_text("naive_bayes", exact=True))
    )
    expect(loser).to_contain_text(f"{behind['metrics']['log_loss_difference']:.3f} worse")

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
    console.field("Format").wait_for()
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


def test_a_reading_option_counts_as_soon_as_it_is_typed(console, http, name):
    console.open("train")
    console.choose_file("x,y\n" + "1,a\n2,b\n-99,b\n" * 10)
    console.field("Target").select_option("y")
    console.field("Model name").fill(name)
    console.field("Learner").select_option("naive_bayes")
    console.unfold("How to read it")
    console.field("Missing values").fill("-99")
    console.press("Train")
    expect(console.card("Settings")).to_contain_text("Missing values-99")
    nodes = {node["name"]: node for node in http.get(f"/v1/models/{name}").json()["nodes"]}
    assert nodes["x"]["span"] == [1, 2]


def test_input_outlasts_another_reading_and_learner_but_not_another_file(console):
    page = console.page
    console.open("train")
    console.choose_file("", "paint.csv")
    console.complains("empty")
    console.choose_file(PAINT_CSV, "paint.csv")
    console.field("Target").select_option("y")
    console.field("Read size as").select_option("categorical")
    console.field("Learner").select_option("bayesian_search")
    console.unfold("The learner's options")
    console.field("Required").fill("colour -> y")
    console.field("Learner").select_option("tan")
    expect(page.get_by_text("“Required”: kept for other learners")).to_be_visible()
    console.field("Learner").select_option("optimal")
    console.unfold("How to read it")
    console.field("Missing values").fill("green")
    page.keyboard.press("Enter")
    expect(console.card("Columns")).not_to_contain_text("green")
    for label, value in {"Target": "y", "Read size as": "categorical", "Required": "colour -> y"}.items():
        expect(console.field(label)).to_have_value(value)

    console.choose_file(PAINT_CSV, "other.csv")
    expect(console.card("Columns")).to_contain_text("green")
    for label, value in {"Target": "", "Read size as": "numeric", "Missing values": ""}.items():
        expect(console.field(label)).to_have_value(value)


def test_a_version_shows_its_tiers_corrections_and_threshold(console, http, name):
    console.open("train")
    console.choose_file(clinic(400).rename(columns={"sex": "sex, at birth"}).to_csv(index=False))
    console.field("Read seen as").select_option("ignored")
    console.field("Learner").select_option("bayesian_search")
    console.unfold("The learner's options")
    console.field("Tiers").fill("site, smoker")
    console.unfold("Thresholds and costs")
    console.field("Sensitivity").fill("0.9")
    console.field("Positive class").fill("yes")
    console.train(name, "y", "bayesian_search")
    console.complains("Put an arrow between one tier and the next")
    console.field("Tiers").fill("site, sex, at birth -> smoker -> y")
    console.press("Train")
    console.follow("Versions")
    console.follow("Report")

    model = http.get(f"/v1/models/{name}").json()
    assert model["settings"]["options"]["tiers"] == [["site", "sex, at birth"], ["smoker"], ["y"]]
    for text in ("Sensitivity0.9", "Tierssite, sex, at birth → smoker → y", "Column seenleft out"):
        expect(console.card("Settings")).to_contain_text(text)
    threshold, reached = model["decision"]["threshold"], model["decision"]["reached"]["sensitivity"]
    rule = f"“yes” from a probability of {threshold:.1%}, which gave sensitivity {reached:.1%}"
    expect(console.page.get_by_text(rule).first).to_be_visible()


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
    console.field("Read y as").select_option("categorical")
    console.train(name, "y", "naive_bayes")
    console.complains("has one class")
