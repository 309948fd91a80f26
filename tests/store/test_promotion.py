import numpy as np
import pandas as pd
import pytest

from bnserve.data.reading import read_blocks
from bnserve_store.actions.delete import delete_dataset, expire_dataset
from bnserve_store.actions.evaluate import evaluate_version
from bnserve_store.actions.import_version import import_version
from bnserve_store.actions.promote import remove_alias, set_alias
from bnserve_store.comparison.row_hashes import TrainingRows
from bnserve_store.errors import Conflict, NotFound
from tests.stack import upload
from tests.store.models import coin


def patients(rows, seed, noise=0.1):
    """The class is the parity of `a` and `b`, which TAN can learn and naive Bayes cannot."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(2, size=(2, rows))
    ill = (a ^ b) ^ (rng.random(rows) < noise)
    columns = {
        "a": np.where(a, "p", "q"),
        "b": np.where(b, "r", "s"),
        "weight": rng.normal(70, 9, rows).round(4),
    }
    return pd.DataFrame({**columns, "y": np.where(ill, "yes", "no")})


def csv(*frames):
    return pd.concat(frames).to_csv(index=False)


def flipped(frame, share):
    wrong = np.random.default_rng(99).random(len(frame)) < share
    return frame.assign(y=np.where((frame["y"] == "yes") ^ wrong, "yes", "no"))


OLD, NEW = patients(300, 1), patients(100, 2)
FIND_MOST = {"positive_class": "yes", "sensitivity": 0.9}


def champion(stack, name):
    return stack.store.registry.route(name).aliases.get("champion")


def test_only_the_first_version_is_promoted_unasked(stack, name):
    promoted = [stack.train(name, promote=ask).promotion["promoted"] for ask in ("never", "never", "always")]
    assert (promoted, champion(stack, name)) == ([True, False, True], 3)
    moves = stack.store.aliases.history(name).items
    assert [(move.previous, move.version) for move in moves] == [(1, 3), (None, 1)]
    remove_alias(stack.store, name, "champion")
    assert not stack.train(name).promotion["promoted"]


def test_another_target_is_never_promoted(stack, name):
    stack.train(name)
    job = stack.train(name, target="zone", promote="always")
    assert "another target, 'zone', where callers now get 'y'" in job.promotion["reason"]
    assert champion(stack, name) == 1


def test_a_champion_that_changed_after_submission_stays(stack, name):
    for chance in (0.1, 0.2):
        import_version(stack.store, name, coin(chance))
    with stack.worker.frozen():
        job = stack.submit(name, promote="always")
        set_alias(stack.store, name, "champion", 2)
    assert "has changed" in stack.finished(job.id).promotion["reason"]
    assert champion(stack, name) == 2


def test_a_better_model_wins_on_the_new_rows_of_a_reshuffled_file(stack, name):
    stack.train(name, csv(OLD))
    mixed = pd.concat([OLD, NEW]).sample(frac=1, random_state=0).iloc[:, ::-1]
    job = stack.train(name, mixed.to_json(orient="records"), learner="tan", promote="if_better")
    assert (job.promotion["promoted"], job.promotion["rows"], champion(stack, name)) == (True, len(NEW), 2)
    on_new_rows = evaluate_version(stack.store, f"{name}:1", upload(csv(NEW))).metrics["log_loss"]
    assert job.promotion["champion_log_loss"] == pytest.approx(on_new_rows, abs=1e-9)
    assert job.promotion["log_loss"] < 0.5 < on_new_rows
    (low, high), difference = job.promotion["interval"], job.promotion["difference"]
    assert difference == pytest.approx(job.promotion["log_loss"] - on_new_rows)
    assert low < difference < high < 0


def test_a_worse_model_loses_on_a_further_dataset(stack, name):
    old, new = (stack.store.datasets.add(upload(csv(frame))).id for frame in (OLD, NEW))
    stack.train(name, [old], learner="tan")
    job = stack.train(name, [old, new], promote="if_better")
    assert (job.promotion["promoted"], job.promotion["rows"], champion(stack, name)) == (False, len(NEW), 1)


def test_empty_rows_do_not_shift_the_comparison(stack, name):
    stack.train(name, csv(OLD))
    with_empty_rows = csv(OLD, NEW).replace("\n", "\n,,,\n", 50)
    job = stack.train(name, with_empty_rows, learner="tan", promote="if_better")
    assert job.promotion["rows"] == len(NEW)


def test_the_comparison_outlives_data_that_has_expired(stack, name, monkeypatch):
    old = patients(300, 3)
    (inline,) = stack.train(name, csv(old)).datasets
    monkeypatch.setattr(stack.store.datasets, "expired", lambda: [inline])
    expire_dataset(stack.store, inline)
    with pytest.raises(NotFound):
        stack.store.datasets.get(inline)
    job = stack.train(name, csv(old, NEW), learner="tan", promote="if_better")
    assert (job.promotion["promoted"], job.promotion["rows"]) == (True, len(NEW))


def test_hashes_that_the_first_release_kept_still_tell_the_new_rows(stack, name):
    old = patients(300, 10)
    dataset = stack.store.datasets.add(upload(csv(old))).id
    stack.train(name, [dataset])
    loaded = stack.store.cache.get(name)
    with_labels = TrainingRows.of(read_blocks(csv(old).encode()), loaded.net.model.columns)
    stack.store.registry.add_files(loaded.version, {"row-hashes-1.bin": with_labels.hashes.tobytes()})
    delete_dataset(stack.store, dataset)
    job = stack.train(name, csv(flipped(old, 0.02), NEW), learner="tan", promote="if_better")
    assert (job.promotion["rows"], job.promotion["new_rows"]) == (len(NEW), len(NEW))


def test_a_champion_with_a_column_of_ticked_options_is_compared_on_its_new_rows(stack, name):
    def with_symptoms(frame):
        ticks = np.random.default_rng(len(frame)).random((len(frame), 4)) < 0.5
        return frame.assign(
            symptoms=[";".join(np.array(["ache", "cough", "fever", "rash"])[row]) for row in ticks]
        )

    stack.train(name, csv(with_symptoms(OLD)))
    assert "symptoms: cough" in stack.store.cache.get(name).net.model.features
    job = stack.train(name, csv(with_symptoms(OLD), with_symptoms(NEW)), learner="tan", promote="if_better")
    assert (job.promotion["promoted"], job.promotion["rows"]) == (True, len(NEW))


def test_an_imported_champion_has_seen_no_rows(stack, name):
    import_version(stack.store, name, coin(0.5))
    job = stack.train(name, csv(OLD.assign(colour="red")), learner="tan", promote="if_better")
    assert (job.promotion["promoted"], job.promotion["new_rows"]) == (True, len(OLD))
    assert job.promotion["champion_log_loss"] == pytest.approx(np.log(2))


def test_where_it_cannot_compare_it_says_why_and_leaves_the_champion(stack, name):
    stack.train(name, csv(OLD))

    def reason(data, **spec):
        return stack.train(name, data, learner="tan", promote="if_better", **spec).promotion["reason"]

    assert "not evaluated" in reason(csv(OLD, NEW), evaluation={"folds": 0})
    assert "lacks 'a'" in reason(csv(NEW.drop(columns="a")))
    assert "different classes" in reason(csv(NEW.replace({"yes": "ill", "no": "well"})))
    assert "too little evidence" in reason(csv(NEW[:12]))
    assert champion(stack, name) == 1


def test_without_new_rows_or_the_champions_data_all_rows_are_compared(stack, name):
    old = patients(300, 4)
    dataset = stack.store.datasets.add(upload(csv(old))).id
    for model in (name, f"{name}-2"):
        stack.train(model, [dataset])
    same_rows = stack.train(name, csv(old[::-1]), learner="tan", promote="if_better")
    delete_dataset(stack.store, dataset)
    data_gone = stack.train(f"{name}-2", csv(old, NEW), learner="tan", promote="if_better")
    for job, rows in ((same_rows, 300), (data_gone, 400)):
        assert [job.promotion[field] for field in ("promoted", "rows", "new_rows")] == [True, rows, 0]


def test_a_coin_flip_stays_out_where_few_rows_are_distinct(stack, name):
    def flags(rows, seed):
        cells = np.random.default_rng(seed).integers(2, size=(rows, 3))
        return flipped(pd.DataFrame(cells).add_prefix("x").assign(y=np.where(cells[:, 0], "yes", "no")), 0.1)

    stack.train(name, csv(flags(5000, 0)), learner="tan")
    for seed in (1, 2):
        blind = {"learner": "tan", "columns": {"x0": {"kind": "ignored"}}}
        promotion = stack.train(name, csv(flags(4500, seed)), promote="if_better", **blind).promotion
        assert (promotion["promoted"], promotion["rows"]) == (False, 4500)
        assert promotion["interval"][0] > 0.3 and promotion["reason"].startswith("It is worse.")


def test_changed_labels_let_no_worse_model_in(stack, name):
    rows = patients(3000, 5, noise=0.15)
    stack.train(name, csv(rows), learner="tan")

    def promotion(table, learner="tan"):
        return stack.train(name, csv(table), learner=learner, promote="if_better").promotion

    far, slight = promotion(flipped(rows, 0.3)), promotion(flipped(rows, 0.08))
    assert far["interval"][1] < 0 and "far worse than the champion was" in far["reason"]
    assert slight["interval"][1] < 0 and "wrong labels alone" in slight["reason"]
    few_changed = promotion(flipped(rows, 0.03), "naive_bayes")
    assert (few_changed["rows"], few_changed["new_rows"], champion(stack, name)) == (3000, 0, 1)


def test_corrected_labels_replace_the_model_that_learnt_the_wrong_ones(stack, name):
    rows = patients(1000, 6)
    stack.train(name, csv(flipped(rows, 0.3)), learner="tan")
    assert stack.train(name, csv(rows), learner="tan", promote="if_better").promotion["promoted"]


def test_one_new_row_is_too_little_evidence(stack, name):
    stack.train(name, csv(OLD), learner="tan")
    promotion = stack.train(name, csv(OLD, NEW[:1]), learner="tan", promote="if_better").promotion
    assert (promotion["promoted"], promotion["new_rows"]) == (False, 1)
    assert "too little evidence" in promotion["reason"] and "trained on 300 of these" in promotion["reason"]


def test_a_few_groups_are_too_little_evidence_however_many_rows_they_have(stack, name):
    stack.train(name, csv(OLD))
    rows = patients(600, 8)
    for clinics, promoted in ((6, False), (60, True)):
        table = csv(rows.assign(clinic=np.arange(600) % clinics))
        job = stack.train(name, table, learner="tan", promote="if_better", evaluation={"group": "clinic"})
        assert (job.promotion["promoted"], job.promotion["rows"]) == (promoted, 600)


def test_the_losses_are_weighted(stack, name):
    stack.train(name, csv(OLD))
    rows = patients(300, 9)
    rows["w"] = np.where(rows["y"] == "yes", 1.7, 0.3)
    job = stack.train(name, csv(rows), learner="tan", promote="if_better", weight="w")
    net = stack.store.cache.get(f"{name}:1").net
    chances = net.predict(rows).posteriors[np.arange(300), rows["y"].map(net.model.labels.index)]
    assert job.promotion["champion_log_loss"] == pytest.approx(
        np.average(-np.log(chances), weights=rows["w"])
    )
    assert job.promotion["log_loss"] == pytest.approx(job.metrics["log_loss"])


def test_the_weights_and_groups_of_a_test_dataset_do_not_make_a_few_rows_many(stack, name):
    stack.train(name, csv(OLD))
    table, few = csv(NEW.assign(w=1, clinic=range(len(NEW)))), patients(12, 11)
    for test in (csv(few.assign(w=250.5)), csv(*[few.assign(clinic=range(12))] * 30)):
        evaluation = {"dataset": stack.store.datasets.add(upload(test)).id, "group": "clinic"}
        job = stack.train(name, table, learner="tan", promote="if_better", weight="w", evaluation=evaluation)
        assert not job.promotion["promoted"] and job.promotion["reason"].endswith("there are 12.")


def test_test_rows_that_the_challenger_was_trained_on_do_not_count(stack, name):
    stack.train(name, csv(OLD))
    test = stack.store.datasets.add(upload(csv(NEW, patients(60, 7)))).id
    job = stack.train(name, csv(NEW), learner="tan", promote="if_better", evaluation={"dataset": test})
    assert job.promotion["rows"] == 60


def test_a_job_keeps_the_decision_rule_unless_it_says_otherwise(stack, name):
    stack.train(name, csv(OLD), **FIND_MOST)

    def promotion(promote, **request):
        return stack.train(name, csv(OLD, NEW), learner="tan", promote=promote, **request).promotion

    other_rule = {"costs": {"yes": {"no": 5}}}
    for refused in (promotion("if_better"), promotion("always"), promotion("if_better", **other_rule)):
        assert not refused["promoted"] and "would change the decisions" in refused["reason"]
    assert promotion("if_better", **FIND_MOST)["promoted"]
    assert promotion("always", **other_rule)["promoted"]
    assert "callers now get costs of 5 for taking 'yes' as 'no'" in promotion("always")["reason"]
    assert promotion("always", allow_changes=True)["promoted"]


def test_a_version_that_would_fail_the_callers_is_not_promoted_by_hand_unless_that_is_meant(stack, name):
    stack.train(name, csv(OLD))
    unfit = {
        "no target": {"data": csv(OLD), "target": None, "learner": "bayesian_search"},
        "another target, 'a'": {"data": csv(OLD), "target": "a"},
        "lacks 'yes'": {"data": csv(OLD.replace({"yes": "ill"}))},
        "none of the columns": {"data": csv(OLD.set_axis(["p", "q", "r", "y"], axis=1))},
    }
    for cause, request in unfit.items():
        number = stack.train(name, **request).version
        with pytest.raises(Conflict, match=f"{cause}.*allow_changes"):
            set_alias(stack.store, name, "champion", number)
    assert champion(stack, name) == 1
    set_alias(stack.store, name, "trial", 2)
    assert set_alias(stack.store, name, "champion", 2, allow_changes=True).version == 2
    assert set_alias(stack.store, name, "champion", 1).version == 1


def test_a_rule_is_not_dropped_by_hand_unless_that_is_meant_or_is_a_rollback(stack, name):
    for rule in ({}, FIND_MOST, {}):
        stack.train(name, csv(OLD), **rule)
    set_alias(stack.store, name, "champion", 2)
    with pytest.raises(Conflict, match=r"callers now get a sensitivity of 0\.9 for 'yes'"):
        set_alias(stack.store, name, "champion", 3)
    for number, allow_changes in ((1, False), (2, False), (3, True)):
        assert set_alias(stack.store, name, "champion", number, allow_changes).version == number


def test_the_expert_refits_the_version_that_was_named_at_submission(stack, name):
    for chance in (0.01, 0.99):
        import_version(stack.store, name, coin(chance))
    table, request = "colour,y\nred,yes\nblue,no\n", {"learner": "expert", "evaluation": {"folds": 0}}
    with stack.worker.frozen():
        job = stack.submit(f"{name}-refit", table, options={"network": name}, **request)
        set_alias(stack.store, name, "champion", 2)
    assert stack.finished(job.id).error is None
    net = stack.store.cache.get(f"{name}-refit").net
    assert net.predict([{}]).posteriors[0, net.model.labels.index("yes")] < 0.45
    with pytest.raises(NotFound, match="no version 3"):
        stack.submit(name, table, options={"network": f"{name}:3"}, **request)
