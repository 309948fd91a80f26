"""The default model's answers beside the frequencies of the tables that it learnt from."""

import numpy as np
import pandas as pd
import pytest

from bnserve import read_network, read_table
from tests.engine.tables import fit
from tests.shared_data import data_path


@pytest.fixture(scope="module")
def biopsies():
    table = pd.read_csv(data_path("uci", "breast.csv"))
    return table, fit(table, table.columns[-1]).network_


@pytest.fixture(scope="module")
def patients():
    return read_table(data_path("cases", "framingham.csv"))


@pytest.mark.parametrize("value", [1, 8])
def test_one_feature_gives_the_share_of_its_rows(biopsies, value):
    table, net = biopsies
    shares = table[table["Cell_Size_Uniformity"] == value].iloc[:, -1].value_counts(normalize=True)
    row = {"Cell_Size_Uniformity": value}
    predicted = dict(zip(net.model.labels, net.predict([row]).posteriors[0], strict=True))
    assert predicted == pytest.approx(dict(shares), abs=0.03)
    assert list(net.explain(row).posterior.values()) == pytest.approx(list(predicted.values()))


def test_the_most_telling_feature_is_the_first_test(biopsies):
    best = biopsies[1].next_test({}).tests[0]
    assert best.feature in ("Cell_Size_Uniformity", "Cell_Shape_Uniformity")
    assert best.information == pytest.approx(0.68, abs=0.05)


@pytest.mark.parametrize("learner", ["auto", "tan"])
@pytest.mark.parametrize("gaps", ["unknown", "learn"])
def test_a_test_is_worth_its_result_and_not_who_gets_it(learner, gaps):
    net = fit(read_table(data_path("cases", "useless.csv")), "mi", learner=learner, gaps=gaps).network_
    worth = {test.feature: test.information for test in net.next_test({"age": 45, "pain": "no"}).tests}
    assert worth["ecg"] > 5 * worth.get("useless", 0)


def test_only_marked_observations_are_offered_as_tests():
    net = read_network(data_path("networks", "genie-hepar2.xdsl"))
    offered = {test.feature for test in net.next_test({}, ["Cirrhosis"]).tests}
    assert "bilirubin" in offered
    assert not offered & {variable.name for variable in net.model.variables if variable.diagnosis_target}


def test_a_relation_between_features_is_the_tables(patients):
    net = fit(patients, "TenYearCHD").network_
    smoked = net.query({"currentSmoker": 0}, targets=["cigsPerDay"]).posteriors["cigsPerDay"]
    assert smoked["(-inf, 0.5]"] > 0.98
    drawn = net.sample(2000, {"currentSmoker": 0})
    assert (drawn["cigsPerDay"] == "(-inf, 0.5]").mean() > 0.98


def test_a_number_with_two_causes_follows_both():
    passengers = read_table(data_path("raw", "titanic-train.csv"))
    net = fit(passengers, "Survived").network_
    for deck, age in passengers.groupby("Pclass")["Age"].mean().items():
        assert net.query({"Pclass": deck}, targets=["Age"]).means["Age"] == pytest.approx(age, abs=2.5)


def test_the_order_of_the_rows_hardly_changes_a_risk_or_the_picture(patients):
    models = [fit(patients.sample(frac=1, random_state=seed), "TenYearCHD", seed=seed) for seed in range(3)]
    assert np.median(np.ptp([model.predict_proba(patients)[:, 1] for model in models], axis=0)) < 0.015
    assert len({frozenset(map(frozenset, model.network_.model.arcs)) for model in models}) == 1


def test_other_features_are_predicted_as_well_as_by_a_general_search():
    table = read_network(data_path("networks", "insurance.bif")).sample(3200)
    cases = table[3000:].drop(columns="Accident").to_dict("records")

    def log_loss(learner):
        net, losses = fit(table[:3000], "Accident", learner=learner).network_, []
        for name in cases[0]:
            others = [{"evidence": case | {name: None}} for case in cases]
            answers = zip(cases, net.query_batch(others, [name]), strict=True)
            losses += [-np.log(answer.posteriors[name][case[name]]) for case, answer in answers]
        return np.mean(losses)

    assert log_loss("ensemble") < 1.02 * log_loss("bayesian_search")
