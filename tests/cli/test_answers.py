"""Intervals, contributions, reasons, rarity and filled gaps, through the service."""

import io
from math import log

import pandas as pd
import pytest

from bnserve import read_network
from bnserve_cli import ApiError
from tests.cli.test_commands import has_line
from tests.service.calls import near, ok, predict

ROWS = [{"colour": "red", "size": 1}, {"zone": None}]


@pytest.fixture
def net(client, paint, folder):
    """The served model, in this process."""
    client.export(paint, folder / "paint.json")
    return read_network(folder / "paint.json")


def test_a_prediction_has_its_extras_on_request(http, client, paint, net):
    asked = {"interval": 0.8, "reasons": 2, "rarity": True}
    wanted = net.predict(ROWS, **asked)

    objects = predict(http, paint, *ROWS, **asked)["predictions"]
    frame = client.predict(paint, pd.DataFrame(ROWS), **asked)

    yes = net.model.labels.index("yes")
    assert [one["intervals"]["yes"] for one in objects] == near(wanted.intervals[:, yes])
    assert frame[["low_yes", "high_yes"]].to_numpy() == near(wanted.intervals[:, yes])
    assert [one["reasons"] for one in objects] == [[one._asdict() for one in wanted.reasons[0]], []]
    assert (
        tuple(frame.loc[0, ["reason_2", "reason_2_state", "reason_2_contribution"]]) == wanted.reasons[0][1]
    )
    assert frame.filter(like="reason").loc[1].isna().all()
    assert [one["rarity"] for one in objects] == frame["rarity"].tolist() == wanted.rarity.tolist()
    assert predict(http, paint, ROWS[0])["predictions"][0].keys() == {"class", "posterior"}


def test_a_query_has_intervals_where_the_model_has_counts(client, paint, lamp, net):
    wanted = list(net.query(ROWS[0], interval=0.9).intervals["y"]["yes"])
    assert client.query(paint, ROWS[0], interval=0.9)["intervals"]["y"]["yes"] == near(wanted)
    assert client.query(paint, cases=[{"evidence": ROWS[0]}], interval=0.9)["answers"][0]["intervals"]["y"][
        "yes"
    ] == near(wanted)
    assert (client.model(paint)["has_counts"], client.model(lamp)["has_counts"]) == (True, False)
    with pytest.raises(ApiError, match="network file does not hold them"):
        client.predict(lamp, [{}], interval=0.9)
    with pytest.raises(ApiError, match="between 0 and 1"):
        client.query(paint, interval=90)


def test_gaps_are_filled_in_rows_frames_and_files(http, client, run, lamp, folder):
    rows = [{"id": 7, "Fault": "yes", "Lamp": None}]
    (filled,) = ok(http.post(f"/v1/models/{lamp}/impute", json={"rows": rows}))["rows"]
    assert (filled["id"], filled["Lamp"], filled["Coin"]) == (7, "on", "heads")
    assert (filled["probability_Lamp"], filled["probability_Fault"]) == (near(0.9), None)

    with pytest.warns(UserWarning, match="'id' is not a column of the model"):
        frame = client.impute(lamp, pd.DataFrame(rows, ["first"]))
    assert frame.loc["first", ["id", "Lamp", "probability_Lamp"]].tolist() == [7, "on", near(0.9)]

    (folder / "gaps.csv").write_text("id,Fault,Lamp\n007,no,\n=1+1,yes,off\n")
    written = pd.read_csv(io.StringIO(run("impute", lamp, "gaps.csv").stdout), dtype={"id": str})
    assert written[["id", "Lamp"]].to_dict("list") == {"id": ["007", "'=1+1"], "Lamp": ["off", "off"]}
    assert written["probability_Lamp"].fillna(-1).tolist() == near([0.8, -1])


def test_the_commands_show_them(run, paint, lamp):
    assert has_line(run("explain", lamp, "Lamp=on", "--label", "no"), "Lamp", "on", f"{log(0.2 / 0.9):.4f}")
    assert has_line(run("query", paint, "--interval", 0.9), "node", "state", "probability", "low", "high")
    header = run("predict", paint, "paint.csv", "--interval", 0.9, "--reasons", 1, "--rarity").stdout.split()[
        0
    ]
    assert header.endswith('"high_yes","reason_1","reason_1_state","reason_1_contribution","rarity"')
