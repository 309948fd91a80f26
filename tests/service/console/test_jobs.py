from playwright.sync_api import expect

from tests.examples import PAINT_CSV
from tests.service.calls import ok, train

ENDLESS = {"learner": "bayesian_search", "options": {"restarts": 100_000}, "columns": {}}


def test_a_job_under_way_stays_on_the_list_and_its_status_follows(console, http, stack, name):
    oldest = stack.submit(name, **ENDLESS)
    try:
        for _ in range(11):
            ok(http.post(f"/v1/jobs/{stack.submit(f'later-{name}', **ENDLESS).id}/cancel"))
        console.open("train")
        line = console.card("Jobs").get_by_role("row").filter(has=console.page.get_by_text(name, exact=True))
        expect(line).to_contain_text("running")
    finally:
        http.post(f"/v1/jobs/{oldest.id}/cancel")
    expect(line).to_have_count(0)
    console.press("Show older jobs")
    expect(line).to_contain_text("cancelled")


def test_an_old_job_tells_where_its_version_stands_now(console, http, name):
    first = train(http, name)
    train(http, name, promote="always")
    console.open(f"train/{first['id']}")
    expect(console.page.get_by_text("This version is no longer the champion.")).to_be_visible()


def test_a_request_whose_answer_was_lost_trains_once(console, http, name):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    console.open("train")
    console.choose_file(PAINT_CSV)
    console.page.route("**/v1/train", lose_the_answer, times=1)
    console.train(name, "y", "naive_bayes")
    console.complains("cannot be reached")
    console.faults.clear()
    console.press("Train")
    console.page.get_by_text("Explore this model").wait_for()
    assert [job["model"] for job in ok(http.get("/v1/jobs"))["items"]].count(name) == 1
