import time

from playwright.sync_api import expect

from bnserve.monitoring.tally import answers_of
from bnserve_store.monitoring.periods import DAY
from tests.customers import customers
from tests.service.calls import predict
from tests.service.monitoring.conftest import records, train_on, with_ids

MARKUP = "<img src=x>"


def test_an_alarm_leads_to_the_feature_and_the_log_to_a_replay(console, http, stack, name):
    def renamed(rows):
        return rows.rename(columns={"tenure": MARKUP})

    train_on(http, name, renamed(customers(1500, 0)))
    loaded = stack.store.cache.get(name)
    for days_ago in range(1, 6):
        rows = customers(400 + 90 * days_ago, days_ago)
        rows["tenure"] *= 30 if days_ago == 1 else 1
        rows["fee"] = rows["fee"].to_numpy()[:: -1 if days_ago == 3 else 1]
        found = loaded.net.predict(renamed(rows))
        counts = loaded.net.monitor.tallier.count(found.readings, *answers_of([found]))
        stack.store.counts.write(
            loaded.version, int(time.time()) // 3600 * 3600 - days_ago * DAY, "past", counts
        )

    page = console.page
    console.open(f"monitor/{name}")
    page.locator(".notice", has_text=f"Drift in {MARKUP}").get_by_role("link").click()
    expect(page.get_by_role("link", name="Show the whole time")).to_be_visible()
    expect(console.section("Before and after")).to_contain_text("Has its unit changed?")
    expect(console.section("Before and after")).to_contain_text("(far above)")
    console.settle()
    page.get_by_role("link", name="drift in fee").click()
    expect(console.section("Before and after")).to_contain_text("In training, by")

    console.settle()
    page.get_by_text("Settings", exact=True).click()
    console.field("Log predictions").check()
    console.field("Id column").fill("customer")
    console.press("Save")
    expect(page.get_by_text("The log is on")).to_be_visible()
    rows = with_ids(renamed(customers(100, 9)))
    predict(http, name, *records(rows.drop(columns="left")))
    page.get_by_text("Add outcomes", exact=True).click()
    console.choose_file(rows.to_csv(index=False))
    console.press("Add the outcomes")
    expect(page.get_by_text("Added 100 outcomes")).to_be_visible()
    expect(page.get_by_role("figure", name="Accuracy")).to_contain_text("By outcomes")
    page.get_by_text("Look up a prediction").click()
    console.field("Id").fill("c7")
    console.press("Look up")
    expect(page.get_by_text(f"The outcome was {rows['left'][7]}.")).to_be_visible()
    page.once("dialog", lambda question: question.accept())
    console.press("Delete it from the log")
    expect(page.get_by_text("It is deleted from the log.")).to_be_visible()
    assert http.get(f"/v1/models/{name}/predictions/c7").status_code == 404
    page.get_by_text("Try another version").click()
    console.field("Version").fill("1")
    console.press("Replay the log")
    expect(page.get_by_text("another class for 0% of 99 logged rows")).to_be_visible()


def test_a_table_is_checked_for_drift(console, http, name):
    train_on(http, name, customers(1500, 0))
    rows = customers(500, 1)
    console.open(f"monitor/{name}")
    console.unfold("Check a table for drift")
    console.choose_file(rows.assign(tenure=rows["tenure"] * 30).to_csv(index=False))
    console.press("Compare with training")
    expect(console.page.get_by_text("Drift in tenure, on 500 rows.")).to_be_visible()
    expect(console.section("Before and after")).to_contain_text("Has its unit changed?")
