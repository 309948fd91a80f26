import numpy as np
import pandas as pd
import pytest

from bnserve_store.actions.delete import delete_dataset, expire_dataset
from bnserve_store.actions.evaluate import evaluate_version
from bnserve_store.actions.import_version import import_version
from bnserve_store.actions.promote import remove_alias, set_alias
from bnserve_store.comparison.row_hashes import unseen
from bnserve_store.errors import NotFound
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


OLD, NEW = patients(300, 1), patients(100, 2)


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
    assert "another target: 'y', not 'zone'" in job.promotion["reason"]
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


def test_an_imported_champion_has_seen_no_rows(stack, name):
    import_version(stack.store, name, coin(0.5))
    job = stack.train(name, csv(OLD), learner="tan", promote="if_better")
    assert (job.promotion["promoted"], job.promotion["rows"]) == (True, len(OLD))
    assert job.promotion["champion_log_loss"] == pytest.approx(np.log(2))


def test_where_it_cannot_compare_it_says_why_and_leaves_the_champion(stack, name):
    old = patients(300, 4)
    dataset = stack.store.datasets.add(upload(csv(old))).id
    stack.train(name, [dataset])

    def reason(data, **spec):
        return stack.train(name, data, learner="tan", promote="if_better", **spec).promotion["reason"]

    assert "trained on every row" in reason(csv(old[::-1]))
    assert "not evaluated" in reason(csv(old, NEW), evaluation={"folds": 0})
    assert "lacks 'a'" in reason(csv(NEW.drop(columns="a")))
    assert "different classes" in reason(csv(NEW.replace({"yes": "ill", "no": "well"})))
    delete_dataset(stack.store, dataset)
    assert "training data is gone" in reason(csv(old, NEW))
    assert champion(stack, name) == 1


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


def test_copies_of_a_row_are_counted():
    rows, seen = np.array([5, 7, 5, 5, 9, 7], np.uint64), np.array([3, 5, 5, 7, 7], np.uint64)
    assert unseen(rows, seen).tolist() == [False, False, False, True, True, False]
