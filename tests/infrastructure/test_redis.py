"""Redis as a cloud runs it: with TLS, a login, replicas, or as a cluster."""

import time
from urllib.parse import quote

import pytest

from bnserve.errors import BnserveError
from bnserve_store.errors import Unavailable, Unsuitable
from bnserve_store.jobs.broker import QUEUE, Broker
from bnserve_store.redis.server import RedisServer
from bnserve_store.settings import Settings
from tests.cli.up import refusal
from tests.infrastructure.servers import Address
from tests.stack import free_port, wait_until

PASSWORD = "p@ss:w/rd;+?#%41 é"
QUOTED = quote(PASSWORD, safe="")


def clients(url):
    settings = Settings(redis_url=url, redis_timeout_seconds=10)
    return RedisServer(settings), Broker(settings)


def keys_by_database(server):
    return {name: about["keys"] for name, about in server.client.info("keyspace").items()}


@pytest.mark.parametrize(
    "url",
    [
        "redis://:{password}@127.0.0.1:{port}/2",
        "redis://127.0.0.1:{port}?db=2&password={password}",
        "redis://127.0.0.1:{port}/5?db=2&username=app&password=other&health_check_interval=9&protocol=3",
        "redis://app:other@127.0.0.1:{port}/2?decode_responses=true",
        "unix://{socket}?password={password}&db=2",
        "unix://app:other@{socket}?db=2",
    ],
)
def test_jobs_and_their_messages_go_where_the_url_says(new_redis, tmp_path_factory, url):
    socket = tmp_path_factory.mktemp("a b") / "s"
    server = new_redis(requirepass=PASSWORD, unixsocket=socket)
    server.client.execute_command("ACL", "SETUSER", "app", "on", ">other", "~*", "+@all", "-@dangerous")
    store, broker = clients(url.format(password=QUOTED, port=server.port, socket=quote(str(socket))))
    broker.send_job("one")
    with store.connect() as client:
        assert b"one" in client.lpop(QUEUE)
    assert keys_by_database(server).keys() == {"db2"}


@pytest.mark.parametrize("query", ["virtual_host=2", "db=two", "ssl_ca_certs=ca.pem"])
def test_an_option_that_would_be_misread_is_refused(query):
    with pytest.raises(BnserveError, match=f"BNSERVE_REDIS_URL.*{query.partition('=')[0]}"):
        clients(f"redis://127.0.0.1:{free_port()}?{query}")


def test_a_job_runs_over_tls_whatever_celerys_variables_say(
    new_redis, new_stack, authority, name, monkeypatch
):
    ours, other = new_redis(tls=authority, requirepass=PASSWORD), new_redis()
    for variable in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{variable}", f"redis://127.0.0.1:{other.port}")
    files = f"ssl_ca_certs={authority.ca}&ssl_certfile={authority.certificate}&ssl_keyfile={authority.key}"
    stack = new_stack(redis_url=f"rediss://:{QUOTED}@127.0.0.1:{ours.port}?db=3&{files}")
    stack.start_worker()
    assert stack.train(name).version == 1
    assert keys_by_database(ours).keys() == {"db3"}
    assert other.client.info("stats")["total_connections_received"] == 1  # this question's own


@pytest.mark.parametrize("fault", ["unknown authority", "another name"])
def test_no_password_goes_to_a_server_with_an_untrusted_certificate(new_redis, authority, fault):
    server = new_redis(tls=authority, requirepass="secret", tls_auth_clients="no")
    server.client.config_resetstat()
    host, query = (
        ("localhost", f"ssl_ca_certs={authority.ca}") if fault == "another name" else ("127.0.0.1", "")
    )
    store, broker = clients(f"rediss://:secret@{host}:{server.port}?{query}")
    with pytest.raises(Unsuitable, match="certificate is not trusted"):
        store.ping()
    with pytest.raises(Unavailable):
        broker.send_job("one")
    assert not {"cmdstat_auth", "cmdstat_hello"} & server.client.info("commandstats").keys()


@pytest.mark.parametrize("login", ["", ":wrong@"])
def test_a_wrong_password_is_named(new_redis, login):
    server = new_redis(requirepass="secret")
    with pytest.raises(Unsuitable, match="does not accept the user name and password"):
        clients(f"redis://{login}127.0.0.1:{server.port}")[0].ping()


def test_a_cluster_is_refused_at_start(new_redis, mlflow_server, tmp_path):
    server = new_redis(cluster_enabled="yes", cluster_port=free_port())
    url = f"redis://127.0.0.1:{server.port}"
    with pytest.raises(Unsuitable, match="Redis Cluster"):  # it has no slots yet
        clients(url)[0].ping()
    server.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    wait_until(lambda: server.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
    with pytest.raises(Unsuitable, match="Redis Cluster"):
        clients(f"{url}/1")[0].ping()
    settings = {"BNSERVE_REDIS_URL": url, "BNSERVE_MLFLOW_URL": mlflow_server.url}
    for command in (["worker"], ["up", "--home", tmp_path / "home"]):
        assert "Redis Cluster is not supported" in refusal(
            *command, BNSERVE_PORT=str(free_port()), **settings
        )


def test_the_api_and_the_worker_follow_a_failover(new_redis, new_stack, name):
    first, second = new_redis(), new_redis()

    def follow(replica, primary):
        replica.client.replicaof("127.0.0.1", primary.port)
        wait_until(lambda: replica.client.info("replication")["master_link_status"] == "up")

    def promote(replica, primary):
        primary.client.set("last", mark := time.time_ns())
        wait_until(lambda: replica.client.get("last") == b"%d" % mark)
        replica.client.replicaof("NO", "ONE")
        address.target = replica.port

    follow(second, first)
    with Address(first.port) as address:
        url = f"redis://127.0.0.1:{address.port}"
        stack = new_stack(redis_url=url, redis_timeout_seconds=3, lease_seconds=6)
        worker = stack.start_worker()
        before = stack.train(name)

        first.client.replicaof("127.0.0.1", second.port)  # for a moment, the address leads to a replica
        assert not stack.store.health()["redis"]
        first.client.replicaof("NO", "ONE")
        follow(second, first)
        assert stack.store.health()["redis"]

        promote(second, first)
        follow(first, second)
        assert stack.store.health()["redis"]
        assert stack.train(name).version == 2

        promote(first, second)
        with second.frozen():  # it keeps its connections open, and answers nothing
            wait_until(lambda: stack.store.health()["redis"])
            job = stack.submit(name)
            second.kill()
        assert stack.finished(job.id).version == 3
        assert stack.store.jobs.get(before.id) == before
        assert worker.process.poll() is None
