import pytest
from playwright.sync_api import expect

from bnserve import BayesNet, read_network
from bnserve.formats.interchange import import_model
from tests.engine.formats.files import assert_same_network
from tests.engine.formats.test_short_form import FEVER, PAIN, UMBRELLA
from tests.examples import LAMP_BIF
from tests.service.calls import train

SEISMIC = {"dry": ("0.1", "0.3"), "wet": ("0.3", "0.4"), "soaking": ("0.5", "0.4")}


def add(console, button, name, states=(), parents=()):
    console.press(button)
    console.field("Name").fill(name)
    title = "Choice" if "decision" in button else "State"
    for number, state in enumerate(states, 1):
        if number > 2:
            console.press(f"Add a {title.lower()}")
        console.field(f"{title} {number}").fill(state)
    for parent in parents:
        console.field("Add an arc from").select_option(label=parent)


def type_cells(console, cells):
    for label, text in cells.items():
        console.field(label).fill(text)


def choose(console, node):
    console.card(node).get_by_role("button", name=node, exact=True).click()


def save(console, http, name=None):
    console.press("Save…")
    if name:
        console.field("Model name").fill(name)
    console.press("Save as a new version")
    ref = console.page.get_by_role("link", name="Explore it").get_attribute("href").split("/")[-1]
    return import_model(http.get(f"/v1/models/{ref}/export?format=json").content)[0]


def test_the_oil_wildcatter_is_built_from_an_empty_page(console, http, name):
    console.open("train")
    console.follow("Edit")
    add(console, "Add a node", "Oil", SEISMIC)
    type_cells(console, {"dry of Oil": "0.5", "wet of Oil": "30%"})
    console.shows("Oil", "soaking", 0.2)
    add(console, "Add a decision", "Test")
    add(console, "Add a node", "Result", ["closed", "open", "diffuse"], ["Test", "Oil"])
    for oil, (closed, open) in SEISMIC.items():
        type_cells(console, {f"closed given yes, {oil}": closed, f"open given yes, {oil}": open})
    add(console, "Add a decision", "Drill", parents=["Result"])
    add(console, "Add a utility", "Cost", parents=["Test"])
    type_cells(console, {"Utility given yes": "-10"})
    add(console, "Add a utility", "Reward", parents=["Drill", "Oil"])
    for oil, reward in zip(SEISMIC, ("-70", "50", "200"), strict=True):
        type_cells(console, {f"Utility given yes, {oil}": reward})

    expect(console.page.get_by_role("status")).to_have_text("Expected utility 22.5Test: yes 22.5, no 20")
    console.shows("Drill", "yes", 0.59)
    expect(console.card("Reward")).to_contain_text("32.5")
    assert http.get(f"/v1/models/{name}").status_code == 404
    assert BayesNet(save(console, http, name)).decide().expected_utility == pytest.approx(22.5)


def test_a_draft_is_undone_survives_a_reload_and_becomes_a_version(console, http, imported):
    name = imported(LAMP_BIF, target="Fault")
    console.open(f"models/{name}")
    console.page.get_by_role("main").get_by_role("link", name="Edit").click()
    choose(console, "Coin")
    type_cells(console, {"heads of Coin": "0.25", "tails of Coin": "rest"})
    console.shows("Coin", "heads", 0.25)
    console.press("Delete the node")
    expect(console.card("Coin")).to_have_count(0)
    console.press("Undo")
    console.page.reload()
    console.shows("Coin", "heads", 0.25)
    console.press("Discard")
    console.shows("Coin", "heads", 0.6)
    console.page.keyboard.press("Control+z")
    console.shows("Coin", "heads", 0.25)
    console.bar("Coin", "tails").click()
    expect(console.bar("Coin", "tails").locator(".share")).to_have_text("100%")

    assert len(http.get(f"/v1/models/{name}/versions").json()["items"]) == 1
    saved = save(console, http)
    assert (saved.target, saved.members[0].network.tables[saved.index["Coin"]][0]) == ("Fault", 0.25)
    assert http.get(f"/v1/models/{name}").json()["version"] == 1
    assert console.page.evaluate("localStorage.length") == 0


def test_an_error_points_to_its_cell(console, imported):
    console.open(f"edit/{imported(FEVER)}")
    choose(console, "Flu")
    type_cells(console, {"no given no, adult": "O.9"})
    console.complains("'O.9' is not a number")
    console.field("Go to a node").select_option(label="Cold")
    expect(console.field("Name")).to_have_value("Cold")
    console.press("Show me")
    expect(console.field("no given no, adult")).to_be_focused()
    expect(console.page.locator("[aria-invalid=true]")).to_have_count(1)
    type_cells(console, {"no given no, adult": "0.5"})
    console.complains("sum to 0.6")
    expect(console.page.locator("[aria-invalid=true]")).to_have_count(2)
    console.field("Name").fill("Cold")
    console.complains("Two nodes are called Cold")


def test_tables_follow_changes_of_arcs_states_and_cuts(console, imported, tmp_path):
    console.open(f"edit/{imported(FEVER)}")
    choose(console, "Vaccinated")
    assert console.field("Add an arc from").locator("option").all_inner_texts()[1:] == ["Age", "Cold"]
    console.field("State 2").fill("<b>not</b>, __proto__")
    choose(console, "Flu")
    console.press("Remove the arc from Age")
    console.field("Add an arc from").select_option(label="Cold")
    choose(console, "Age")
    console.page.get_by_text("More", exact=True).click()
    console.field("Cuts").fill("15, 65, 80")
    console.field("Cuts").press("Enter")
    choose(console, "Fever")
    console.press("Remove the arc from Flu")
    type_cells(console, {"yes given Cold: yes": "0.5"})
    console.shows("Fever", "yes", 1 - 0.99 * 0.9)
    console.press("Save…")
    console.download("Download as YAML").save_as(tmp_path / "fever.yaml")
    net = read_network(tmp_path / "fever.yaml")
    assert "noisy_or:" in (tmp_path / "fever.yaml").read_text()
    assert [row.probabilities[0] for row in net.table("Flu").rows] == [0.02, 0.02, 0.15, 0.15]
    assert net.query().posteriors["Age"] == pytest.approx(
        {"(-inf, 15]": 0.2, "(15, 65]": 0.6, "(65, 80]": 0.2, "(80, inf)": 0}
    )


@pytest.mark.parametrize(
    "source", [FEVER, PAIN, UMBRELLA, None], ids=["fever", "pain", "umbrella", "trained"]
)
def test_a_network_that_is_saved_unchanged_is_the_same(console, http, imported, name, source):
    imported(source) if source else train(http, name)
    console.open(f"edit/{name}")
    original = import_model(http.get(f"/v1/models/{name}/export?format=json").content)[0]
    saved = save(console, http)
    assert_same_network(saved, original)
    assert (saved.target, saved.labels) == (original.target, original.labels)
    assert set(saved.columns) == {column for column in original.columns if column.name in saved.index}
    exports = [http.get(f"/v1/models/{name}:{version}/export?format=yaml").text for version in (1, 2)]
    assert exports[0] == exports[1]


def test_the_routes_refuse_what_is_too_large_or_no_graph(http):
    nodes = {f"p{at}": {"states": ["a", "b"], "table": [0.5, 0.5]} for at in range(22)}
    nodes["c"] = {"states": ["a", "b"], "parents": list(nodes), "absent": "b", "noisy_or": {}}
    assert (
        "4,194,304 cells"
        in http.post("/v1/drafts/preview", json={"network": {"nodes": nodes}}).json()["problem"]
    )
    for parent in ("a", "b"):
        boxes = {"a": {"width": 10, "height": 10, "parents": [parent]}}
        assert http.post("/v1/drafts/layout", json={"nodes": boxes}).status_code == 422
