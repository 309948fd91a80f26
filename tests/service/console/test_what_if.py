from playwright.sync_api import expect

from tests.examples import LAMP_BIF


def test_an_effect_and_a_tornado(console, imported):
    console.open(f"explore/{imported(LAMP_BIF)}?about=Load")
    console.press("Intervene…")
    console.field("Node to set").select_option("Fault")
    expect(console.page.get_by_role("row").filter(has_text="67.2%")).to_contain_text("highyes30.0%")
    console.page.keyboard.press("Escape")

    console.bar("Lamp", "on").click()
    console.press("Sensitivity…")
    console.field("Goal").fill("0.5")
    console.field("Goal").press("Enter")
    changes = console.page.get_by_role("group", name="Changes that reach the goal")
    expect(changes.get_by_role("row").filter(has_text="P(Load = low)")).to_contain_text("0.70000.6558")
    widest = console.page.get_by_role("group", name="Tornado chart").get_by_role("row").nth(1)
    expect(widest).to_contain_text("P(Load = low)0.700044.1%67.7%")


def test_two_nodes_together_and_the_likeliest_case(console, imported):
    console.open(f"explore/{imported(LAMP_BIF)}?about=Load&e.Coin=tails")
    console.press("Together…")
    expect(console.page.get_by_role("dialog")).to_contain_text(f"a probability of {0.7 * 0.5 * 0.8:.1%}")
    expect(console.card("The likeliest case")).to_contain_text("LoadlowAgenewFaultnoLampoff")
    console.field("Together with").select_option("Age")
    rows = console.card("The likeliest pairs").get_by_role("row")
    expect(rows).to_contain_text(["lownew35.0%", "lowmid21.0%", "highnew15.0%", "highold6.0%"])
