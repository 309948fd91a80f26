from playwright.sync_api import expect

from bnserve.formats.interchange import export_model
from tests.engine.influence.examples import wildcatter


def test_a_diagram_shows_its_policies_and_follows_the_evidence(console, imported):
    console.open(f"explore/{imported(export_model(wildcatter().model, 'net')[0])}")
    expect(console.section("Best strategy")).to_contain_text("Expected utility22.5")
    expect(console.section("Test")).to_contain_text("yes22.5no20")
    expect(console.section("Drill")).to_contain_text("Result: closedyes77.5")
    expect(console.section("Worth finding out")).to_contain_text("Oil32.5")
    expect(console.card("Sale")).to_contain_text("32.5")
    console.shows("Drill", "yes", 0.59)

    console.press("What would change it…")
    expect(console.page.get_by_role("row").filter(has_text="Cost(Test = yes)")).to_contain_text("-10-12.5no")
    console.page.keyboard.press("Escape")
    console.press("Table of Sale")
    expect(console.page.get_by_role("row").filter(has_text="yessoaking")).to_contain_text("200")
    console.page.keyboard.press("Escape")

    console.bar("Result", "diffuse").click()
    console.complains("'Result' depends on 'Test'")
    console.bar("Test", "yes").click()
    expect(console.section("Drill")).to_contain_text("yes-40.4878no-10")
