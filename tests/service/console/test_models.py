from playwright.sync_api import expect

from bnserve import read_network
from tests.examples import LAMP_BIF


def test_a_version_is_promoted_rolled_back_and_exported(console, http, imported, tmp_path):
    name = imported(LAMP_BIF)
    imported(LAMP_BIF.replace("0.6, 0.4", "0.25, 0.75"))
    console.open("models")
    console.follow(name)
    comparison = http.get(f"/v1/models/{name}/versions").json()["comparison_url"]
    expect(console.page.get_by_role("link", name="Compare the runs")).to_have_attribute("href", comparison)

    for button, version in (("Promote", 2), ("Roll back", 1)):
        console.press(f"{button}: version {version}")
        expect(console.page.get_by_text(f"champion now points at version {version}")).to_be_visible()
        assert http.get(f"/v1/models/{name}").json()["version"] == version
    console.field("Alias").fill("staging")
    console.press("Set the alias")
    expect(console.card("Versions").get_by_role("row").nth(1)).to_contain_text("2 staging")
    console.press("Remove the alias staging")
    expect(console.card("Versions")).not_to_contain_text("staging")
    console.field("Alias").fill("Champion")
    console.field("Reason").fill("The board agreed.")
    console.press("Set the alias")
    expect(console.card("Latest moves")).to_contain_text("The board agreed.")
    expect(console.card("Versions").locator(".badge")).to_have_text("champion")
    expect(console.card("Versions").get_by_role("row").nth(1)).to_contain_text("2 champion")

    console.press("Export: version 2")
    console.field("Format").select_option("xdsl")
    saved = console.download("Download")
    saved.save_as(tmp_path / saved.suggested_filename)
    assert read_network(tmp_path / f"{name}-2.xdsl").query().posteriors["Coin"]["heads"] == 0.25


def test_a_model_of_several_networks_is_exported_at_the_first_press(console, stack, name, tmp_path):
    stack.train(name, learner="aode", evaluation={"folds": 0})
    console.open(f"models/{name}")
    console.press("Export: version 1")
    console.download("Download").save_as(tmp_path / "whole.json")
    console.field("Format").select_option("xdsl")
    console.download("Download").save_as(tmp_path / "one.xdsl")
    assert [len(read_network(tmp_path / file).model.members) for file in ("whole.json", "one.xdsl")] == [3, 1]


def test_a_version_with_another_target_is_promoted_only_on_a_second_press(console, http, imported):
    name = imported(LAMP_BIF, target="Fault")
    imported(LAMP_BIF, target="Coin")
    console.open(f"models/{name}")
    console.press("Promote: version 2")
    console.complains("another target, 'Coin'")
    assert http.get(f"/v1/models/{name}").json()["version"] == 1
    console.press("Allow the changes")
    expect(console.page.get_by_text("champion now points at version 2")).to_be_visible()
    assert http.get(f"/v1/models/{name}").json()["target"] == "Coin"


def test_refusals_show_in_place(console, imported):
    console.open("explore/no-such-model")
    console.complains("no-such-model")
    console.open("models")
    console.choose_file(LAMP_BIF.replace("table 0.7, 0.3", "table 0.7"), "lamp.bif")
    console.press("Import")
    console.complains("Load")
    console.open(f"score/{imported(LAMP_BIF, target='Fault')}")
    console.field("Format").wait_for()
    console.choose_file("a,b\n1,2\n")
    console.press("Download the predictions")
    console.complains("column")


def test_the_layout_route_places_the_named_nodes_and_refuses_others(http, imported):
    path = f"/v1/models/{imported(LAMP_BIF)}/layout"
    size = {"width": 100, "height": 40}
    layout = http.post(path, json={"nodes": {"Fault": size, "Lamp": size}}).json()
    assert layout["nodes"].keys() == {"Fault", "Lamp"}
    assert [(arc["parent"], arc["child"]) for arc in layout["arcs"]] == [("Fault", "Lamp")]
    for nodes in ({}, {"Lump": size}, {"Lamp": {"width": 0, "height": 1}}, {"Lamp": [1, 2]}):
        assert http.post(path, json={"nodes": nodes}).status_code == 422
