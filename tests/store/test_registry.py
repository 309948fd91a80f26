import json
from urllib.parse import parse_qs

import pytest

from bnserve.errors import BnserveError
from bnserve_store.actions.delete import delete_model, delete_version
from bnserve_store.actions.evaluate import evaluate_version
from bnserve_store.actions.import_version import import_version
from bnserve_store.actions.promote import remove_alias, set_alias
from bnserve_store.errors import Conflict, NotFound
from tests.examples import PAINT_CSV
from tests.stack import upload, wait_until
from tests.store.models import chance_of_yes, coin, files_under


@pytest.fixture
def store(stack, name):
    """A store with three versions of the model `name`."""
    for chance in (0.1, 0.2, 0.3):
        import_version(stack.store, name, coin(chance))
    return stack.store


def all_models(store):
    page = store.registry.models(limit=7)
    models = list(page.items)
    while page.next_page:
        page = store.registry.models(limit=7, page=page.next_page)
        models += page.items
    return {model.name: model for model in models}


def test_models_are_listed_with_their_champion_and_latest_version(store, name):
    set_alias(store, name, "staging", 3)
    model = all_models(store)[name]
    assert model.aliases == {"champion": 1, "staging": 3}
    assert (model.champion.version, model.champion.aliases, model.champion.metrics["arcs"]) == (
        1,
        ["champion"],
        1,
    )
    assert (model.latest.version, model.latest.learner, model.latest.target) == (3, "imported", "y")


def test_versions_are_paged_newest_first_and_link_to_a_comparison(store, name):
    first = store.registry.versions(name, limit=2)
    second = store.registry.versions(name, limit=2, page=first.next_page)
    assert ([one.version for one in (*first.items, *second.items)], second.next_page) == ([3, 2, 1], None)
    query = parse_qs(store.registry.comparison_url(first.items).partition("?")[2])
    assert json.loads(query["runs"][0]) == [one.run_id for one in first.items]
    for forged in ("x", "W10=", "eyJvZmZzZXQiOiAtMX0="):
        with pytest.raises(BnserveError, match="page token"):
            store.registry.versions(name, page=forged)


def test_what_does_not_exist_is_named(store, name):
    missing = {"nothing": "no model 'nothing'", f"{name}:9": "no version 9", f"{name}@old": "no alias 'old'"}
    for ref, message in missing.items():
        with pytest.raises(NotFound, match=message):
            store.cache.get(ref)
    with pytest.raises(NotFound, match="no version"):
        set_alias(store, name, "staging", 2**40)
    with pytest.raises(NotFound, match="no model"):
        delete_model(store, "nothing")
    with pytest.raises(BnserveError, match="reserves"):
        set_alias(store, name, "Latest", 1)


def test_alias_moves_are_recorded_even_those_made_in_mlflow(store, mlflow_client, name):
    set_alias(store, name, "champion", 2)
    mlflow_client.set_registered_model_alias(name, "champion", "3")
    set_alias(store, name, "champion", 1)
    remove_alias(store, name, "champion")
    mlflow_client.set_registered_model_alias(name, "staging", "2")
    moves = store.aliases.history(name).items
    assert [(move.alias, move.previous, move.version, move.at is not None) for move in moves] == [
        ("champion", 1, None, True),
        ("champion", 3, 1, True),
        ("champion", 2, 3, False),
        ("champion", 1, 2, True),
        ("champion", None, 1, True),
        ("staging", None, 2, False),
    ]
    pages = [store.aliases.history(name, limit=2, page=page) for page in (None, "2", "4")]
    assert [move for page in pages for move in page.items] == moves
    assert [page.next_page for page in pages] == ["2", "4", None]


def test_a_repeated_import_makes_one_version(stack, name):
    versions = [import_version(stack.store, name, coin(0.1), idempotency_key=key).version for key in "aab"]
    assert versions == [1, 1, 2]


def test_an_aliased_version_is_not_deleted(store, mlflow_server, name):
    with pytest.raises(Conflict, match="has the alias 'champion'"):
        delete_version(store, name, 1)
    folder = mlflow_server.artifacts / store.cache.get(f"{name}:2").version.experiment_id
    delete_version(store, name, 2)
    assert len(list(folder.rglob("model.bnserve"))) == 2
    with pytest.raises(NotFound):
        store.cache.get(f"{name}:2")


def test_deleting_a_model_leaves_nothing_of_it_but_spares_the_users_own_runs(
    stack, mlflow_server, mlflow_client, name
):
    stack.train(name, learner="auto", options={})
    evaluate_version(stack.store, name, upload(PAINT_CSV))
    experiment_id = stack.store.cache.get(name).version.experiment_id
    baseline = mlflow_client.create_run(experiment_id).info.run_id
    delete_model(stack.store, name)
    wait_until(lambda: not files_under(mlflow_server.artifacts / experiment_id))
    assert not list(mlflow_server.artifacts.rglob(name))
    assert [run.info.run_id for run in mlflow_client.search_runs([experiment_id])] == [baseline]
    assert not mlflow_client.search_logged_models([experiment_id])
    with stack.store.redis.connect() as redis:
        assert redis.keys(f"*{name}*") == []


def test_deleting_a_copy_made_in_mlflow_spares_the_original(store, stack, mlflow_client, name):
    mlflow_client.copy_model_version(f"models:/{name}/2", f"{name}-copy")
    assert chance_of_yes(store.cache.get(f"{name}-copy:1")) == pytest.approx(0.2)
    delete_model(store, f"{name}-copy")
    assert chance_of_yes(stack.new_store().cache.get(f"{name}:2")) == pytest.approx(0.2)


def test_a_model_is_not_deleted_under_a_job(new_stack, name):
    stack = new_stack()
    import_version(stack.store, name, coin(0.1))
    job = stack.submit(name)
    with pytest.raises(Conflict, match=job.id):
        delete_model(stack.store, name)


def test_an_experiment_that_was_deleted_in_mlflow_is_no_obstacle(store, mlflow_client, name):
    mlflow_client.delete_experiment(store.registry.version(name, 1).experiment_id)
    delete_version(store, name, 2)
    assert import_version(store, name, coin(0.4)).version == 4
