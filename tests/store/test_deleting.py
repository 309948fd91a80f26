"""Deletes take all that is bnserve's and nothing else, whatever has been done in MLflow meanwhile."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bnserve_store.actions.delete import delete_model, delete_version
from bnserve_store.actions.evaluate import evaluate_version
from bnserve_store.actions.import_version import import_version
from bnserve_store.actions.promote import remove_alias
from bnserve_store.errors import Conflict, NotFound
from bnserve_store.mlflow.run_content import RunContent
from tests.examples import PAINT_CSV
from tests.stack import upload
from tests.store.models import chance_of_yes, coin, files_under


@pytest.fixture
def store(stack, name):
    """A store with two versions of the model `name`."""
    for chance in (0.1, 0.2):
        import_version(stack.store, name, coin(chance))
    return stack.store


def logged_model_id(version):
    return version.source.removeprefix("models:/")


def test_files_that_another_version_is_made_of_are_not_deleted(store, stack, mlflow_client, name):
    original, prod = store.registry.version(name, 2), f"{name}-prod"
    model_id, location = logged_model_id(original), mlflow_client.get_model_version_download_uri(name, "2")
    for make_copy in (
        lambda: mlflow_client.copy_model_version(f"models:/{name}/2", prod),
        lambda: mlflow_client.create_model_version(prod, f"models:/{name}/2"),
        lambda: mlflow_client.create_model_version(prod, original.source, model_id=model_id),
        lambda: mlflow_client.create_model_version(prod, location, model_id=model_id),
    ):
        copy = make_copy()
        for delete in (lambda: delete_version(store, name, 2), lambda: delete_model(store, name)):
            with pytest.raises(Conflict, match=f"'{prod}:{copy.version}' was made from '{name}:2'"):
                delete()
        assert chance_of_yes(stack.new_store().cache.get(f"{prod}:{copy.version}")) == pytest.approx(0.2)
        mlflow_client.delete_model_version(prod, copy.version)
    mlflow_client.copy_model_version(f"models:/{name}/2", name)
    delete_model(store, name)


def test_a_model_that_was_renamed_in_mlflow_keeps_its_files(store, stack, mlflow_client, name):
    mlflow_client.rename_registered_model(name, f"{name}-kept")
    import_version(store, name, coin(0.9))
    delete_model(store, name)
    assert chance_of_yes(stack.new_store().cache.get(f"{name}-kept:2")) == pytest.approx(0.2)


def test_another_teams_model_is_left_alone(stack, mlflow_client, name):
    store = stack.store
    mlflow_client.create_registered_model(name)
    with pytest.raises(Conflict, match="did not register"):
        delete_model(store, name)
    mlflow_client.create_model_version(name, "s3://their-bucket/forest")
    mlflow_client.create_model_version(name, "s3://their-bucket/forest-2")
    mlflow_client.set_registered_model_alias(name, "champion", "1")
    for change in (
        lambda: delete_model(store, name),
        lambda: delete_version(store, name, 2),
        lambda: remove_alias(store, name, "champion"),
        lambda: import_version(store, name, coin(0.1)),
        lambda: stack.submit(name),
    ):
        with pytest.raises(Conflict, match=r"did not register|not one of bnserve's"):
            change()
    assert [one.version for one in store.registry.versions(name).items] == [2, 1]
    assert store.registry.route(name).aliases == {"champion": 1}
    assert mlflow_client.get_experiment_by_name(name) is None


def test_a_version_that_others_added_is_not_deleted_with_the_model(store, mlflow_client, name):
    mlflow_client.create_model_version(name, "s3://their-bucket/forest")
    with pytest.raises(Conflict, match=f"did not register '{name}:3'"):
        delete_model(store, name)
    assert chance_of_yes(store.loader.load_original(name, 2)) == pytest.approx(0.2)


def test_a_model_whose_versions_are_all_deleted_can_be_deleted(store, name):
    remove_alias(store, name, "champion")
    for number in (1, 2):
        delete_version(store, name, number)
    delete_model(store, name)
    with pytest.raises(NotFound):
        store.registry.route(name)


def test_another_teams_deleted_experiment_stays_deleted(stack, mlflow_client, name):
    experiment_id = mlflow_client.create_experiment(name)
    mlflow_client.create_run(experiment_id)
    mlflow_client.delete_experiment(experiment_id)
    for change in (lambda: stack.submit(name), lambda: import_version(stack.store, name, coin(0.1))):
        with pytest.raises(Conflict, match="deleted experiment"):
            change()
    assert mlflow_client.get_experiment(experiment_id).lifecycle_stage == "deleted"


def test_imports_at_once_with_one_key_make_one_version_and_one_file(stack, mlflow_server, name):
    stores = [stack.new_store() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        versions = list(pool.map(lambda store: import_version(store, name, coin(0.1), None, "key"), stores))
    assert {(version.version, *version.aliases) for version in versions} == {(1, "champion")}
    folder = mlflow_server.artifacts / versions[0].experiment_id
    assert len(list(folder.rglob("model.bnserve"))) == 1
    delete_model(stack.store, name)
    assert not files_under(folder)


@pytest.mark.parametrize("gone", ["experiment", "run", "logged model", "version", "model"])
def test_no_file_is_left_whatever_was_deleted_in_mlflow(store, mlflow_server, mlflow_client, name, gone):
    version = store.registry.version(name, 2)
    store.registry.add_files(version, {"model-card.html": b"<p>"})
    store.runs.log_model(name, "cut-short", coin(0.3), RunContent("never registered", files={"a.txt": b"a"}))
    {
        "experiment": lambda: mlflow_client.delete_experiment(version.experiment_id),
        "run": lambda: mlflow_client.delete_run(version.run_id),
        "logged model": lambda: mlflow_client.delete_logged_model(logged_model_id(version)),
        "version": lambda: mlflow_client.delete_model_version(name, "2"),
        "model": lambda: mlflow_client.delete_registered_model(name),
    }[gone]()
    if gone == "model":
        with pytest.raises(NotFound):
            delete_model(store, name)
    else:
        delete_model(store, name)
    assert not files_under(mlflow_server.artifacts / version.experiment_id)
    stage = mlflow_client.get_experiment(version.experiment_id).lifecycle_stage
    assert stage == ("deleted" if gone == "experiment" else "active")


def test_a_report_that_comes_after_the_delete_leaves_no_file(store, mlflow_server, name):
    version = store.registry.version(name, 2)
    delete_model(store, name)
    store.registry.add_files(version, {"model-card.html": b"<p>"})
    assert not files_under(mlflow_server.artifacts / version.experiment_id)


def test_a_number_is_never_used_again(store, stack, mlflow_client, name):
    delete_version(store, name, 2)
    delete_model(store, name)
    job = stack.train(name)
    assert (job.version, job.promotion["promoted"]) == (3, True)
    assert evaluate_version(store, name, upload(PAINT_CSV)).version == 3

    mlflow_client.delete_registered_model(name)
    mlflow_client.delete_experiment(mlflow_client.get_experiment_by_name(name).experiment_id)
    assert [import_version(store, name, coin(chance)).version for chance in (0.1, 0.2)] == [4, 5]
    assert [(one.version, one.aliases) for one in store.registry.versions(name).items] == [
        (5, []),
        (4, ["champion"]),
    ]
    with pytest.raises(NotFound, match="no version 1"):
        store.cache.get(f"{name}:1")
