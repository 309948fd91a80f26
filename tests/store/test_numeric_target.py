"""A numeric target on the real stack: its job, run, report, evaluation and promotion."""

import numpy as np
import pytest

from bnserve import BnserveError
from bnserve_store.actions.describe import intent_of
from bnserve_store.actions.evaluate import evaluate_version
from bnserve_store.actions.promote import set_alias
from bnserve_store.errors import Conflict
from tests.engine.numeric.tables import stays
from tests.stack import upload
from tests.store.test_promotion import champion, csv

OLD, NEW = stays(400, 1), stays(300, 2)


def test_a_better_model_wins_by_its_pinball_loss_on_new_rows(stack, name):
    stack.train(name, csv(OLD), learner="tan", columns={"age": {"kind": "ignored"}})
    job = stack.train(name, csv(OLD, NEW), learner="tan", promote="if_better")
    assert (job.promotion["promoted"], job.promotion["rows"]) == (True, len(NEW))
    evaluated = evaluate_version(stack.store, f"{name}:1", upload(csv(NEW)))
    assert job.promotion["champion_pinball_loss"] == pytest.approx(evaluated.metrics["pinball_loss"])
    assert [one.name for one in evaluated.validation.baselines] == ["linear_regression", "base_rate"]

    worse = stack.train(name, csv(stays(400, 3)), columns={"age": {"kind": "ignored"}}, promote="if_better")
    assert worse.promotion["reason"].startswith("It is worse. Its pinball loss")
    assert champion(stack, name) == 2


def test_a_model_of_shuffled_numbers_stays_out_though_its_loss_is_less(stack, name):
    stack.train(name, csv(OLD), learner="tan")
    shuffled = NEW.assign(y=np.random.default_rng(0).permutation(NEW["y"]))
    promotion = stack.train(name, csv(shuffled), learner="tan", promote="if_better").promotion
    assert promotion["interval"][1] < 0
    assert not promotion["promoted"] and "far worse than the champion was: its skill" in promotion["reason"]


def test_a_class_does_not_take_the_place_of_a_number_unasked(stack, name):
    stack.train(name, csv(OLD))
    job = stack.train(name, csv(OLD), columns={"y": {"cuts": [7]}}, promote="always")
    assert "It predicts a class, where callers now get a number" in job.promotion["reason"]
    with pytest.raises(Conflict, match="where callers now get a number"):
        set_alias(stack.store, name, "champion", 2)


def test_settings_for_classes_are_refused_before_the_queue_if_the_kind_is_given(stack, name):
    with pytest.raises(BnserveError, match="takes no positive_class"):
        stack.submit(name, csv(OLD), columns={"y": {"kind": "numeric"}}, positive_class=1)


def test_the_run_has_the_metrics_of_a_weighted_test_dataset(stack, mlflow_client, name):
    old, new = (table.assign(n=table.index % 3 + 1) for table in (OLD, NEW))
    asked = {"dataset": stack.store.datasets.add(upload(csv(new))).id, "subgroups": ["ward"]}
    job = stack.train(name, csv(old), weight="n", evaluation=asked)
    loaded = stack.store.cache.get(name)
    errors = (loaded.net.predict(NEW).mean - NEW["y"]).abs()
    logged = mlflow_client.get_run(loaded.version.run_id).data.metrics
    assert logged["mae"] == job.metrics["mae"] == pytest.approx(np.average(errors, weights=new["n"]))
    assert {"subgroup/ward/surgical/cover", "gain/linear_regression/pinball_loss"} <= logged.keys()
    assert intent_of(stack.store, loaded).decision is None


def test_a_registered_model_is_refitted_as_a_number(stack, name):
    stack.train(name, csv(OLD))
    job = stack.train(name, csv(NEW), learner="expert", options={"network": name}, promote="if_better")
    assert job.promotion["pinball_loss"] == pytest.approx(job.metrics["pinball_loss"])
