import json
import re

from playwright.sync_api import expect

from tests.examples import LAMP_BIF
from tests.shared_data import data_path

# P(Fault = yes) on the lamp network, and the same once the lamp is on.
FAULT = 0.7 * (0.3 * 0.1 + 0.2 * 0.3) + 0.3 * (0.5 * 0.2 + 0.3 * 0.5 + 0.2 * 0.9)
FAULT_IF_ON = FAULT * 0.9 / (FAULT * 0.9 + (1 - FAULT) * 0.2)


def test_an_imported_network_shows_the_reference_posteriors(console, name):
    reference = json.loads(data_path("networks", "answers", "alarm.bif.json").read_text())["queries"][1]
    console.open("models")
    console.choose_file(data_path("networks", "alarm.bif").read_bytes(), "alarm.bif")
    console.field("Model name").fill(name)
    console.press("Import")
    console.follow("Explore it")
    for node, state in reference["evidence"].items():
        console.bar(node, state).click()
    shown = [
        (node, state, probability)
        for node, posterior in reference["posteriors"].items()
        for state, probability in posterior.items()
        if 0.001 < probability < 0.999
    ]
    assert reference["evidence"] and len(shown) > 5
    for node, state, probability in shown:
        console.shows(node, state, probability)


def test_the_address_holds_the_case_and_the_server_never_sees_it_in_one(console, imported):
    console.open(f"explore/{imported(LAMP_BIF)}")
    console.press("Fault")
    console.bar("Lamp", "on").click()
    console.shows("Fault", "yes", FAULT_IF_ON)
    assert console.page.url.endswith("?e.Lamp=on&about=Fault")

    console.page.reload()
    console.shows("Fault", "yes", FAULT_IF_ON)
    expect(console.section("Why").locator(".bar")).to_have_text("Lamp: on× 4.5")  # noqa: RUF001
    expect(console.section("Test next").locator(".label")).to_have_text(["Age", "Load"])
    assert not [url for url in console.requested if "Lamp" in url.partition("#")[0]]

    console.press("Take back Lamp: on")
    console.shows("Fault", "yes", FAULT)


def test_impossible_evidence_is_told_and_leaves_no_stale_figure(console, imported):
    console.open(f"explore/{imported(LAMP_BIF)}?e.Load=low&e.Age=new")
    console.shows("Lamp", "on", 0.2)
    console.bar("Fault", "yes").click()
    console.complains("The evidence is impossible")
    expect(console.bar("Lamp", "on")).not_to_contain_text("%")
    console.bar("Fault", "yes").click()
    console.shows("Lamp", "on", 0.2)
    expect(console.page.get_by_role("alert")).to_have_count(0)


def test_a_case_is_entered_and_a_table_read_by_keyboard_alone(console, imported):
    page, keyboard = console.page, console.page.keyboard
    console.open(f"explore/{imported(LAMP_BIF, target='Fault')}")
    expect(console.card("Lamp")).to_be_visible()
    while not page.get_by_role("combobox", name="Find a node").evaluate("box => box.matches(':focus')"):
        keyboard.press("Tab")
    keyboard.type("lam")
    keyboard.press("Enter")
    expect(console.bar("Lamp", "on")).to_be_focused()
    keyboard.press("Space")
    console.shows("Fault", "yes", FAULT_IF_ON)
    expect(console.bar("Lamp", "on")).to_be_focused()

    keyboard.press("Shift+Tab")
    keyboard.press("Enter")
    rows = page.get_by_role("dialog").get_by_role("row")
    expect(rows).to_have_text(["FaultP(on)P(off)", "yes0.90000.1000", "no0.20000.8000"])
    keyboard.press("Escape")
    expect(console.field("Table of Lamp")).to_be_focused()


def test_a_large_network_is_zoomed_searched_and_cut_to_a_blanket(console, http, imported):
    page = console.page
    model = imported(data_path("networks", "andes.bif").read_bytes(), target="GOAL_66")
    blanket = http.get(f"/v1/models/{model}").json()["markov_blanket"]
    cards, far_node = page.locator(".card"), page.locator(".card[aria-label=SNode_155]")
    console.open(f"explore/{model}")
    expect(cards).to_have_count(223)
    console.settle()
    expect(page.locator(".card.asked")).to_be_in_viewport()
    expect(far_node).not_to_be_in_viewport()
    page.locator("[aria-label='Fit the whole network']").click()
    expect(far_node).to_be_in_viewport()

    page.get_by_text("Markov blanket only").click()
    expect(cards).to_have_count(len(blanket) + 1)
    console.field("Find a node").fill("snode_155")
    page.keyboard.press("Enter")
    expect(far_node).to_be_in_viewport()
    expect(cards).to_have_count(len(blanket) + 2)


def test_nodes_of_many_states_are_compact_and_every_state_can_be_observed(console, stack, name):
    rows = (f"{at % 40},town {at % 12},2024-{at % 12 + 1:02}-15,{at % 40 > 19}" for at in range(480))
    columns = {"size": {"cuts": [at + 0.5 for at in range(39)]}, "day": {"cuts": [19900]}}
    stack.train(name, "\n".join(["size,town,day,y", *rows]), columns=columns, evaluation={"folds": 0})
    console.open(f"explore/{name}")
    expect(console.card("size").locator(".bar")).to_have_count(5)
    expect(console.card("town").locator(".bar")).to_have_count(5)
    shares = console.card("size").locator(".share").all_inner_texts()
    assert abs(sum(float(share.rstrip("%")) for share in shares) - 100) < 0.3

    console.card("size").locator(".bar").last.click()
    expect(console.section("Prediction")).to_contain_text(re.compile("y: true", re.IGNORECASE))
    console.field("Value of town").select_option("town 11")
    expect(console.bar("town", "town 11")).to_contain_text("100%")
    console.field("Value of day").fill("2024-12-01")
    console.page.keyboard.press("Enter")
    expect(console.bar("day", "> 2024-06-26")).to_contain_text("100%")
    console.field("Value of size").fill("large")
    console.page.keyboard.press("Enter")
    console.complains("'large'")
