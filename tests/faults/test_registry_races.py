"""Changes to one model that cross each other, or are cut short at any step and then repeated."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from bnserve_store.actions.delete import delete_model, delete_version, erase_leftovers
from bnserve_store.actions.evaluate import evaluate_version
from bnserve_store.actions.import_version import import_version
from bnserve_store.actions.promote import remove_alias, set_alias
from bnserve_store.errors import Conflict, NotFound, Unavailable
from bnserve_store.jobs.records import LEFTOVERS
from tests.examples import PAINT_CSV
from tests.proxy import Trap
from tests.stack import Stack, upload, wait_until
from tests.store.models import chance_of_yes, coin, files_under

LOCK_SECONDS = 4


@pytest.fixture(scope="module")
def site(proxy, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("races"), proxy.url) as stack:
        yield stack


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as threads:
        yield threads


def with_versions(store, name, *chances):
    for chance in chances:
        import_version(store, name, coin(chance))


def numbers(store, name):
    return [version.version for version in store.registry.all_versions(name)]


@pytest.mark.parametrize("first", ["promote", "delete"])
def test_of_a_promotion_and_a_delete_of_one_version_the_later_is_refused(site, proxy, pool, name, first):
    with_versions(site.store, name, 0.1, 0.2)
    steps = {
        "promote": (lambda: set_alias(site.new_store(), name, "champion", 2), "registered-models/alias"),
        "delete": (lambda: delete_version(site.new_store(), name, 2), "logged-models/search"),
    }
    (earlier, held_at), ((later, _),) = steps.pop(first), steps.values()
    trap = proxy.trap(held_at)
    winner = pool.submit(earlier)
    trap.wait()
    loser = pool.submit(later)
    time.sleep(0.5)
    trap.release()
    assert winner.exception() is None
    assert isinstance(loser.exception(), Conflict if first == "promote" else NotFound)
    assert site.new_store().cache.get(name).number == (2 if first == "promote" else 1)


def test_a_lock_outlasts_its_term_while_held_and_stops_a_holder_that_has_lost_it(site, name):
    locks, waiter = (site.new_store(lease_seconds=LOCK_SECONDS * share).locks for share in (1, 0.55))
    with locks.hold(name) as confirm:
        with pytest.raises(Unavailable, match="Another change"), waiter.hold(name):  # after two of its terms
            pass
        confirm()
        with site.redis.frozen():
            time.sleep(LOCK_SECONDS * 0.8)
            with pytest.raises(Unavailable, match="ran out"):
                confirm()
    with site.store.locks.hold(name) as confirm:
        confirm()


@pytest.mark.parametrize(
    ("step", "seconds"), [("logged-models", 0.1), ("model-versions/create", LOCK_SECONDS)]
)
def test_a_first_import_during_which_redis_pauses_serves_after_a_retry(
    site, proxy, pool, name, step, seconds
):
    store = site.new_store(redis_timeout_seconds=1, lease_seconds=LOCK_SECONDS)
    trap = proxy.trap(step, after=True)
    first = pool.submit(import_version, store, name, coin(0.3))
    trap.wait()
    with site.redis.frozen():
        time.sleep(seconds)
        trap.release()
        error = first.exception()
    if error is not None:
        assert isinstance(error, Unavailable)
        wait_until(lambda: import_version(store, name, coin(0.3)))
    assert numbers(store, name) == [1]
    assert chance_of_yes(site.new_store().cache.get(name)) == pytest.approx(0.3)


def test_a_model_whose_first_import_was_cut_short_takes_the_next_version_as_its_champion(site, proxy, name):
    proxy.trap("registered-models/alias").release(answers=False)
    with pytest.raises(Unavailable):
        import_version(site.store, name, coin(0.1))
    assert import_version(site.store, name, coin(0.2)).aliases == ["champion"]


def lose_answer(proxy, request):
    """MLflow does the next such request, and its answer never arrives."""
    proxy.trap(request, after=True).release(answers=False)


@pytest.mark.parametrize(
    "step",
    [
        "logged-models/m-",
        "registered-models/create",
        "model-versions/create",
        "model-versions/delete",
        "registered-models/set-tag",
        "registered-models/alias",
    ],
)
def test_a_retry_finishes_a_first_import_under_a_name_that_was_used_before(
    site, proxy, mlflow_server, name, step
):
    store = site.store
    with_versions(store, name, 0.1)
    delete_model(store, name)
    lose_answer(proxy, step)
    with pytest.raises(Unavailable):
        import_version(store, name, coin(0.3))
    version = import_version(store, name, coin(0.3))
    assert version.version > 1 and numbers(store, name) == [version.version]
    assert [(move.version, move.at is not None) for move in store.aliases.history(name).items] == [
        (version.version, True)
    ]

    with store.redis.connect() as client:
        marks = [mark.decode().split()[:2] for mark in client.zrange(LEFTOVERS, 0, -1)]
    if [name, version.origin] in marks:  # a worker does this in its own time
        erase_leftovers(store, name, version.origin)
    assert len(list((mlflow_server.artifacts / version.experiment_id).rglob("model.bnserve"))) == 1


def test_a_retry_records_a_move_whose_answer_was_lost(site, proxy, name):
    store = site.store
    with_versions(store, name, 0.1, 0.2)
    for change in (
        lambda: set_alias(store, name, "champion", 2),
        lambda: remove_alias(store, name, "champion"),
    ):
        lose_answer(proxy, "registered-models/alias")
        with pytest.raises(Unavailable):
            change()
        change()
    moves = store.aliases.history(name).items
    assert [(move.previous, move.version) for move in moves if move.at] == [(2, None), (1, 2), (None, 1)]
    with pytest.raises(NotFound):
        remove_alias(store, name, "champion")


@pytest.mark.parametrize(
    "step", ["artifacts/", "logged-models/m-", "runs/delete", "registered-models/delete"]
)
def test_a_retry_finishes_a_delete(site, proxy, mlflow_server, name, step):
    store = site.store
    with_versions(store, name, 0.1, 0.2)
    folder = mlflow_server.artifacts / store.cache.get(name).version.experiment_id
    lose_answer(proxy, step)
    with pytest.raises(Unavailable):
        delete_model(store, name)
    with suppress(NotFound):
        delete_model(store, name)
    assert (numbers(store, name), files_under(folder), list(mlflow_server.artifacts.rglob(name))) == (
        [],
        set(),
        [],
    )
    with pytest.raises(NotFound):
        store.cache.get(name)


def test_evaluations_at_once_on_one_new_file_all_succeed(stack, mlflow_client, pool, name):
    with_versions(stack.store, name, 0.1, 0.2)
    for turn in range(3):
        table = f"{PAINT_CSV}red,{turn},{name},yes\n"
        refs = [f"{name}:{1 + at % 2}" for at in range(6)]
        results = pool.map(lambda ref, table=table: evaluate_version(stack.store, ref, upload(table)), refs)
        assert [result.rows for result in results] == [11] * 6
    runs = mlflow_client.search_runs([stack.store.registry.version(name, 1).experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 20
    assert sum(len(run.inputs.dataset_inputs) for run in runs) == 18


def test_an_evaluation_that_is_cut_short_leaves_no_run_running(site, proxy, mlflow_client, name):
    with_versions(site.store, name, 0.1)
    lose_answer(proxy, "runs/log-inputs")
    with pytest.raises(Unavailable):
        evaluate_version(site.store, name, upload(PAINT_CSV))
    runs = mlflow_client.search_runs([site.store.registry.version(name, 1).experiment_id])
    assert [run.info.run_name for run in runs] == ["v1 imported"]


def test_jobs_at_once_on_one_new_file_all_succeed(new_stack, proxy, pool, name):
    stack = new_stack(proxy.url, worker_jobs=2)
    traps = [proxy.trap("runs/log-inputs") for _ in range(2)]
    jobs = list(pool.map(lambda _: stack.submit(name, f"{PAINT_CSV}red,1,{name},yes\n"), range(2)))
    stack.start_worker(wait=False)
    for step in (Trap.wait, Trap.release):
        for trap in traps:
            step(trap)
    jobs = [stack.finished(job.id) for job in jobs]
    assert sorted((job.version, job.promotion["promoted"]) for job in jobs) == [(1, True), (2, False)]
