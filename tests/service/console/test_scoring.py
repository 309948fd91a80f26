import codecs
import csv
import io

import pandas as pd
from playwright.sync_api import expect

from tests.examples import LAMP_BIF


def test_any_version_scores_and_carries_the_ids_along(console, imported):
    name = imported(LAMP_BIF, target="Fault")
    imported(LAMP_BIF, target="Coin")
    console.open(f"score/{name}")
    console.field("Model version").select_option("version 2")
    expect(console.page.get_by_text("version 2, predicts Coin")).to_be_visible()
    console.choose_file('id,"Name, given",Lamp,Load\n7,Ann,on,low\n')
    console.field("Load").check()
    scored = pd.read_csv(console.download("Download the predictions").path())
    assert scored.iloc[0, :4].to_dict() == {"id": 7, "Name, given": "Ann", "Load": "low", "class": "heads"}


def test_a_spreadsheet_reads_a_downloaded_file_as_utf8_and_runs_no_cell(console, imported):
    console.open(f"score/{imported(LAMP_BIF, target='Fault')}")
    console.choose_file("Prénom,=note,Lamp\nZoë Müller,=1+1,on\n".encode("cp1252"))
    content = console.download("Download the predictions").path().read_bytes()
    assert content.startswith(codecs.BOM_UTF8)
    header, row = csv.reader(io.StringIO(content.decode("utf-8-sig")))
    assert (header[:2], row[:2]) == (["Prénom", "'=note"], ["Zoë Müller", "'=1+1"])
