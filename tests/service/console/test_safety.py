import csv
import io

import httpx
from playwright.sync_api import expect

from tests.examples import LAMP_BIF
from tests.service.console.console import KEY, PREDICT_KEY

COLUMN = '<img src=x onerror="document.title=1">'
TARGET = "<b>y</b> & #?=%"
STATES = ("<i>a</i>", "__proto__")
CLASSES = ("<u>no</u>", "<script>yes</script>")


def test_markup_in_names_and_labels_stays_text(console, name):
    page, table = console.page, io.StringIO()
    csv.writer(table).writerows([(COLUMN, TARGET), *list(zip(STATES, CLASSES, strict=True)) * 10])

    def shows_only_text(*texts):
        for text in texts:
            expect(page.locator("body")).to_contain_text(text)
        assert page.locator(":is(main, dialog) :is(img, b, i, u, script)").count() == 0

    console.open("train")
    console.choose_file(table.getvalue(), "<i>name.csv")
    shows_only_text(COLUMN, TARGET, *STATES, "<i>name.csv")
    console.train(name, TARGET, "naive_bayes")
    shows_only_text("By class", *CLASSES)
    console.follow("Explore this model")
    console.bar(COLUMN, "__proto__").click()
    page.reload()
    shows_only_text(f"{TARGET}: {CLASSES[0]}", f"predicts “{CLASSES[1]}”", f"{COLUMN}: __proto__")
    console.press(f"Table of {COLUMN}")
    shows_only_text(f"P({STATES[0]})")
    console.open(f"explore/{name}?e.<b>x</b>=1")
    shows_only_text("cannot take <b>x</b>: 1")
    for view in ("models", "score"):
        console.open(f"{view}/{name}")
        shows_only_text(f"predicts {TARGET}")


def test_the_pages_are_public_and_the_browser_enforces_their_policy(console, server):
    for path in ("/", "/console/main.js", "/console/index.html"):
        answer = httpx.get(server.url + path, trust_env=False)
        policy = answer.headers["Content-Security-Policy"]
        assert answer.is_success and "default-src 'none'" in policy and "unsafe" not in policy
    console.open("train")
    refusal = console.page.evaluate(
        "() => { try { document.body.innerHTML = 'x' } catch (e) { return e.name } }"
    )
    assert refusal == "TypeError"
    console.settle()
    console.faults.clear()


def test_a_key_is_asked_for_until_it_is_right_and_its_scope_is_told(stranger, imported):
    page, name = stranger.page, imported(LAMP_BIF)
    imported(LAMP_BIF)

    def give(key):
        page.get_by_role("dialog").get_by_label("API key").fill(key)
        page.keyboard.press("Enter")

    stranger.open(f"models/{name}")
    give("wrong")
    stranger.complains("The API key is not valid.")
    give(PREDICT_KEY)
    stranger.press("Promote: version 2")
    stranger.complains("scope 'admin'")
    stranger.press("Use another key")
    give(KEY)
    expect(page.get_by_text("now points at version 2")).to_be_visible()
    assert not [url for url in stranger.requested if KEY in url]
    assert page.evaluate("localStorage.length + document.cookie.length") == 0
