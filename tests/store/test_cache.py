from concurrent.futures import ThreadPoolExecutor

import pytest

from bnserve_store.actions.import_version import import_version
from bnserve_store.actions.promote import set_alias
from bnserve_store.errors import NotFound, Unreadable
from tests.examples import ADD_ONE, RED_ROW_YES
from tests.stack import wait_until
from tests.store.models import SWAPPED_CSV, chance_of_yes, coin


def is_gone(store, ref):
    try:
        store.cache.get(ref)
    except NotFound:
        return True
    return False


def model_file(mlflow_server, version):
    return next(mlflow_server.artifacts.rglob(f"{version.source.removeprefix('models:/')}/*/model.bnserve"))


def test_every_cache_follows_an_alias_that_is_moved_in_mlflow(stack, mlflow_client, name):
    stack.train(name)
    stack.train(name, SWAPPED_CSV, **ADD_ONE)
    caches = [stack.new_store().cache for _ in range(3)]
    for cache in caches:
        assert chance_of_yes(cache.get(name)) == pytest.approx(RED_ROW_YES, abs=1e-9)
        assert cache.get(f"{name}:1") is cache.get(f"{name}@champion")
    mlflow_client.set_registered_model_alias(name, "champion", "2")
    wait_until(lambda: all(cache.get(name).number == 2 for cache in caches))
    for cache in caches:
        assert chance_of_yes(cache.get(name)) == pytest.approx(108 / 1823, abs=1e-9)
        assert chance_of_yes(cache.get(f"{name}:1")) == pytest.approx(RED_ROW_YES, abs=1e-9)
        wait_until(lambda cache=cache: cache.get(f"{name}:1").version.aliases == [])


def test_what_is_deleted_in_mlflow_stops_serving(stack, mlflow_client, name):
    store = stack.new_store()
    for chance in (0.1, 0.2):
        import_version(store, name, coin(chance))
    set_alias(store, name, "staging", 1)
    assert not any(is_gone(store, ref) for ref in (name, f"{name}@staging", f"{name}:2"))
    mlflow_client.delete_registered_model_alias(name, "staging")
    wait_until(lambda: is_gone(store, f"{name}@staging"))
    mlflow_client.delete_model_version(name, "2")
    wait_until(lambda: is_gone(store, f"{name}:2"))
    mlflow_client.delete_registered_model(name)
    wait_until(lambda: store.cache.figures().models == 0)
    with store.redis.connect() as redis:
        wait_until(lambda: redis.keys(f"*{name}*") == [])


def test_a_name_that_is_used_again_serves_the_new_model(stack, mlflow_client, name):
    deaf, listening = stack.new_store(), stack.new_store()
    import_version(deaf, name, coin(0.1))
    deaf.close()
    assert deaf.cache.get(name).number == listening.cache.get(f"{name}:1").number == 1
    mlflow_client.delete_registered_model(name)
    import_version(stack.store, name, coin(0.9))
    assert chance_of_yes(stack.new_store().cache.get(name)) == pytest.approx(0.9)
    assert [chance_of_yes(deaf.cache.get(ref)) for ref in (f"{name}:2", name)] == pytest.approx([0.9, 0.9])
    wait_until(lambda: is_gone(listening, f"{name}:1"))


@pytest.mark.parametrize("damage", ["corrupt", "foreign"])
def test_a_bad_artifact_is_refused_and_the_old_version_keeps_serving(
    stack, mlflow_server, mlflow_client, name, damage
):
    store = stack.new_store()
    import_version(store, name, coin(0.1))
    file = model_file(mlflow_server, import_version(store, name, coin(0.2)))
    if damage == "corrupt":
        file.write_bytes(file.read_bytes()[:-1] + b"!")
    else:
        file.rename(file.with_name("model.pkl"))
    assert store.cache.get(name).number == 1
    with pytest.raises(Unreadable, match=r"Version 2 .* cannot be loaded"):
        set_alias(store, name, "champion", 2)

    mlflow_client.set_registered_model_alias(name, "champion", "2")
    wait_until(lambda: store.cache.figures().refusals)
    assert store.cache.get(name).number == stack.new_store().cache.get(name).number == 1
    with pytest.raises(Unreadable):
        store.cache.get(f"{name}:2")
    set_alias(store, name, "champion", import_version(store, name, coin(0.3)).version)
    assert chance_of_yes(store.cache.get(name)) == pytest.approx(0.3)


def test_the_least_recently_used_model_is_evicted(stack, name):
    for chance in (0.1, 0.2, 0.3):
        import_version(stack.store, name, coin(chance))
    size = stack.new_store().cache.get(name).net.nbytes
    cache = stack.new_store(cache_bytes=int(2.5 * size)).cache
    for number in (1, 2, 1, 3):
        cache.get(f"{name}:{number}")
    assert {loaded.number for loaded in cache.loaded()} == {1, 3}
    figures = cache.figures()
    assert (figures.bytes, figures.hits, figures.misses, figures.loads, figures.evictions) == (
        2 * size,
        1,
        3,
        3,
        1,
    )
    assert stack.new_store(cache_bytes=1).cache.get(name).number == 1


def test_many_requests_for_a_cold_model_load_it_once(new_stack, proxy, name):
    store = new_stack(proxy.url).store
    import_version(store, name, coin(0.1))
    proxy.requests.clear()
    with ThreadPoolExecutor(16) as pool:
        answers = set(pool.map(store.cache.get, [name, f"{name}:1"] * 16))
    assert (len(answers), proxy.count("model.bnserve")) == (1, 1)
