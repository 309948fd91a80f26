import json
import re

from playwright.sync_api import expect

from tests.examples import LAMP_BIF
from tests.service.calls import ok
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
    expect(console.card("Lamp")).to_be_focused()
    for key in ("Enter", "ArrowDown", "Tab", "Tab", "Tab"):
        keyboard.press(key)
    assert "e.Lamp" not in page.url
    keyboard.press("Space")
    console.shows("Fault", "yes", FAULT_IF_ON)
    expect(console.bar("Lamp", "on")).to_be_focused()

    keyboard.press("Shift+Tab")
    keyboard.press("Enter")
    rows = page.get_by_role("dialog").get_by_role("row")
    expect(rows).to_have_text(["FaultP(on)P(off)", "yes0.90000.1000", "no0.20000.8000"])
    keyboard.press("Escape")
    expect(console.field("Table of Lamp")).to_be_focused()
    keyboard.press("Escape")
    expect(console.field("Find a node")).to_be_focused()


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
    expect(console.section("Prediction")).to_contain_text(re.compile("y: true9", re.IGNORECASE))
    console.field("Value of town").select_option("town 11")
    expect(console.bar("town", "town 11")).to_contain_text("100%")
    console.field("Value of day").fill("2024-12-01")
    console.page.keyboard.press("Enter")
    expect(console.bar("day", "> 2024-06-26")).to_contain_text("100%")
    console.field("Value of size").fill("large")
    console.page.keyboard.press("Enter")
    console.complains("'large'")


def test_a_shared_address_gives_the_same_case_after_a_promotion(console, http, stack, name):
    rows = "size,town,y\n" + "".join(f"{at % 40},{'ab'[at % 2]},{at % 40 > 19}\n" for at in range(200))
    stack.train(name, rows, columns={"size": {"cuts": [9.5, 19.5, 29.5]}})
    console.open(f"explore/{name}")
    console.bar("size", "19.5 – 29.5").click()  # noqa: RUF001
    console.bar("town", "a").click()
    expect(console.field("Value of size")).to_have_value("25")

    stack.train(name, rows, columns={"size": {"cuts": [22.5]}, "town": {"kind": "ignored"}})
    ok(http.put(f"/v1/models/{name}/aliases/champion", json={"version": 2, "allow_changes": True}))
    console.page.reload()
    expect(console.bar("size", "> 22.5")).to_contain_text("100%")
    expect(console.page.get_by_text("This version cannot take town: a, so it is left out.")).to_be_visible()
    expect(console.section("Why").locator(".label")).to_have_text("size: 25")


def test_long_names_and_every_state_of_the_asked_node_can_be_read(console, imported):
    cause, states = "R_DIFFN_LNLW_MEDD2_SALOSS_WD", [f"MODERATELY_REDUCED_{at}" for at in range(17)]
    rows = {"yes": ", ".join(["0.2"] + ["0.05"] * 16), "no": ", ".join(["0.05"] * 16 + ["0.2"])}
    network = f"""network N {{ }}
        variable {cause} {{ type discrete [ 2 ] {{ yes, no }}; }}
        variable Force {{ type discrete [ 17 ] {{ {", ".join(states)} }}; }}
        probability ( {cause} ) {{ table 0.5, 0.5; }}
        probability ( Force | {cause} ) {{ (yes) {rows["yes"]}; (no) {rows["no"]}; }}"""
    console.open(f"explore/{imported(network)}?about=Force&e.{cause}=yes")
    expect(console.section("Prediction").locator(".label")).to_have_text(states)
    expect(console.section("Why").locator(".label")).to_have_text(f"{cause}: yes")
    console.settle()
    cut = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.textContent)"
    assert console.page.locator(".name, .label, .share").evaluate_all(cut) == []


def test_a_network_for_diagnosis_ranks_its_faults_in_text_that_can_be_read(console, http, imported):
    name = imported(data_path("networks", "genie-fuel-system.xdsl").read_bytes())
    nodes = http.get(f"/v1/models/{name}").json()["nodes"]
    posteriors = http.post(f"/v1/models/{name}/query", json={}).json()["posteriors"]
    faults = [posteriors[node["name"]][state] for node in nodes for state in node["fault_states"]]
    console.open(f"explore/{name}")
    shares = console.section("Likeliest faults").locator(".share")
    expect(shares).to_have_count(len(faults))
    expect(shares.first).to_have_text(f"{max(faults):.1%}")
    console.settle()
    size = "one => parseFloat(getComputedStyle(one).fontSize) * one.closest('.sheet').style.scale"
    assert console.page.locator(".card .share").first.evaluate(size) >= 11


def test_a_click_on_any_bin_observes_a_value_in_it(console, stack, name):
    rows = "".join(
        f"{at % 50},{(at % 50 - 25) / 800},2024-01-01 {at % 24:02}:30,{at % 2}\n" for at in range(300)
    )
    stack.train(
        name, "count,small,time,y\n" + rows + "0,0,2024-01-01 00:30,0\n" * 150, discretizer="quantile"
    )
    console.open(f"explore/{name}")
    for node in ("count", "small", "time"):
        expect(console.card(node)).to_be_visible()
        bars = console.card(node).locator(".bar")
        assert len(set(bars.locator(".label").all_inner_texts())) == bars.count() > 2
        for bar in bars.all():
            bar.click()
            expect(bar).to_contain_text("100%")
    expect(console.card("count").locator(".label").first).to_have_text("0")
