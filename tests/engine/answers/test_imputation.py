import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

from bnserve import BayesNet, BnserveError, learn_network
from bnserve.core.model import Model
from bnserve.data.reading import ReadOptions, read_blocks
from bnserve.formats.stored import dump_model, load_model
from tests.engine.inference.enumeration import posterior
from tests.engine.inference.networks import lamp


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    cause = random.normal(size=1_500)
    noisy = cause + 0.4 * random.normal(size=(7, len(cause)))
    return pd.DataFrame(
        {
            "income": np.exp(2 * noisy[0]),
            "visits": (noisy[1] + 1).clip(0).round().astype(np.int64),
            "region": pd.Categorical(np.where(noisy[2] > 0, "north", "south")),
            "smoker": noisy[3] > 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta((noisy[4] * 200).round(), "D"),
            "code": np.where(noisy[5] > 0, "007", "x"),
            "ill": np.where(noisy[6] > 0, "yes", "no"),
        }
    )


@pytest.fixture(scope="module", params=["ensemble", "tan"])
def net(table, request):
    return BayesNet(load_model(dump_model(learn_network(table, request.param, target="ill").model)))


def test_each_gap_gets_its_likeliest_state_and_that_probability():
    model = Model.of_network(lamp())
    rows = pd.DataFrame(
        {"Load": ["high", None], "Fault": [None, "yes"], "Lamp": ["on", "?"], "id": [7, 8]}, [5, 3]
    )
    before = rows.copy()

    found = BayesNet(model).impute(rows)

    assert rows.equals(before)
    assert found[list(rows)].to_dict("list") == {
        "Load": ["high", "high"], "Fault": ["yes", "yes"], "Lamp": ["on", "on"], "id": [7, 8],
    }  # fmt: skip
    assert found.loc[5, "probability_Fault"] == approx(
        posterior(model, "Fault", {"Load": "high", "Lamp": "on"})[0]
    )
    assert found.loc[3, "probability_Load"] == approx(posterior(model, "Load", {"Fault": "yes"})[1])
    assert found["probability_Lamp"].tolist() == approx([np.nan, 0.9], nan_ok=True)


def test_rows_as_objects_get_the_columns_that_they_lack():
    found = BayesNet(Model.of_network(lamp())).impute([{"Lamp": "on"}])
    assert (found.loc[0, "Coin"], found.loc[0, "probability_Coin"]) == ("heads", approx(0.6))


def test_types_and_known_cells_are_kept_and_the_values_beat_the_usual_one(net, table):
    whole = table.astype({"visits": "Int64", "smoker": "boolean"})
    gaps = pd.DataFrame(np.random.default_rng(1).random(table.shape) < 0.2, columns=table.columns)

    found = net.impute(whole.mask(gaps))

    filled = found[table.columns]
    assert filled.dtypes.equals(whole.dtypes)
    assert filled.notna().all().all()
    assert filled.mask(gaps).equals(whole.mask(gaps))
    assert (found.filter(like="probability_").notna().to_numpy() == gaps.to_numpy()).all()
    for name in ("income", "visits", "joined"):
        true, values = table[name][gaps[name]], filled[name][gaps[name]]
        assert (values - true).abs().median() <= 0.85 * (table[name].median() - true).abs().median()
    for name in ("region", "smoker", "code", "ill"):
        right = (filled[name] == whole[name])[gaps[name]]
        assert right.mean() == approx(found[f"probability_{name}"].mean(), abs=0.07)


def test_with_nothing_known_a_skewed_number_gets_its_median(net, table):
    found = net.impute(pd.DataFrame({"income": [np.nan]}))
    assert found.loc[0, "income"] == approx(table["income"].median(), rel=0.2)


def test_a_number_is_written_with_its_files_decimal_mark(net):
    file = io.BytesIO(b"region;income\nnorth;12,75\nsouth;\n")
    (block,) = read_blocks(file, ReadOptions(), net.model.columns, "ill")
    given, filled = net.imputer.impute(block).filled["income"].to_pylist()
    assert given == "12,75"
    assert re.fullmatch(r"0,\d+", filled)


def test_an_unseen_value_is_kept_and_a_respelt_column_is_filled(net):
    found = net.impute(pa.table({"Region": ["east", None], "income": [50.0, 50.0]}))
    assert found["Region"].tolist() == ["east", "north"]
    assert "'east'" in found.attrs["warnings"][0]


def test_a_gap_is_never_filled_with_the_gap_state(table):
    gappy = table.assign(region=table["region"].where(table["income"] < 2))
    net = learn_network(gappy, "tan", target="ill", gaps="learn")
    assert net.model.variables[net.model.index["region"]].gap_state
    assert set(net.impute(gappy)["region"]) == {"north", "south"}


def test_the_blank_of_a_tick_box_is_no_gap(table):
    ticked = table.assign(smoker=np.where(table["smoker"], "x", None))
    found = learn_network(ticked, "tan", target="ill").impute(ticked)
    assert found["smoker"].equals(ticked["smoker"])


def test_an_impossible_row_and_a_taken_name_are_refused():
    net = BayesNet(Model.of_network(lamp()))
    with pytest.raises(BnserveError, match="row 2 are impossible"):
        net.impute([{}, {"Load": "low", "Age": "new", "Fault": "yes"}])
    with pytest.raises(BnserveError, match="needs the column name 'probability_Lamp'"):
        net.impute(pd.DataFrame({"Lamp": ["on"], "probability_Lamp": [1]}))
