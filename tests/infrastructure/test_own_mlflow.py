"""One `bnserve up` with API keys, on a small disk, in a home whose database an older MLflow made."""

import errno
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest

from bnserve.errors import BnserveError
from bnserve_cli.servers.mlflow_database import bring_up_to_date
from bnserve_store.errors import Unsuitable
from bnserve_store.mlflow.server import MlflowServer
from bnserve_store.settings import Settings
from tests.cli.up import BNSERVE, refusal, up
from tests.deployment.tools import attempt
from tests.examples import LAMP_BIF, PAINT_CSV, RED_ROW
from tests.infrastructure.servers import stock_mlflow
from tests.skipping import unavailable
from tests.stack import PATIENCE, free_port, wait_until
from tests.upgrade.homes import succeed

OLD_MLFLOW = Path(sys.prefix, "old-mlflow")
KEYS = {"BNSERVE_API_KEY": "admin-key", "BNSERVE_API_KEYS": "other-key:predict+train"}
PAINT = {"target": "y", "learner": "naive_bayes"}
SEARCH = "/api/2.0/mlflow/registered-models/search"
DIE_WHILE_MIGRATING = """
import signal, sys
from sqlalchemy import Engine, event
from bnserve_cli.servers.mlflow_database import bring_up_to_date

@event.listens_for(Engine, "before_cursor_execute")
def die_at_the_end_of_a_step(connection, cursor, statement, *_):
    if statement.startswith("UPDATE alembic_version"):
        signal.raise_signal(signal.SIGKILL)

bring_up_to_date(sys.argv[1])
"""


@pytest.fixture(scope="module")
def old_mlflow(tmp_path_factory):
    """It has one registered model, in its `database`."""
    if not OLD_MLFLOW.exists():
        unavailable("An older MLflow is not installed: `make test` does that.")
    folder = tmp_path_factory.mktemp("old")
    with stock_mlflow(folder, PYTHONPATH=str(OLD_MLFLOW)) as server:
        creation = f"{server.url}/api/2.0/mlflow/registered-models/create"
        httpx.post(creation, json={"name": "from-before"}, timeout=PATIENCE).raise_for_status()
        server.database = folder / "mlflow.db"
        yield server


@pytest.fixture(scope="module")
def server(old_mlflow, tmp_path_factory):
    """Its `home` is a file system of 48 MiB, which only its own processes have mounted."""
    folder = tmp_path_factory.mktemp("small")
    if attempt("unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "none", folder).returncode:
        unavailable("This system does not let a user mount a file system.")
    home = folder / "home"
    home.mkdir()
    prepare = f'mount -t tmpfs -o size=48m none "{home}" && cp "{old_mlflow.database}" "{home}" && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", prepare, "sh", *BNSERVE]
    with up(home, folder, command=command, BNSERVE_REPORTS="false", **KEYS) as running:
        running.home = Path(f"/proc/{running.process.pid}/root{home}")
        running.http.headers["Authorization"] = "Bearer admin-key"
        succeed(running.http, "paint", PAINT_CSV, **PAINT)
        yield running


def from_mlflow(server, path, key=None, **options):
    headers = {**options.pop("headers", {}), **({"Authorization": f"Bearer {key}"} if key else {})}
    return httpx.get(server.mlflow_url + path, headers=headers, timeout=PATIENCE, **options)


def content_of(database):
    with closing(sqlite3.connect(database)) as connection:
        return list(connection.iterdump())


def test_too_old_an_mlflow_is_refused_at_start(old_mlflow, new_redis):
    redis_url = f"redis://127.0.0.1:{new_redis().port}"
    stores = {"BNSERVE_MLFLOW_URL": old_mlflow.url, "BNSERVE_REDIS_URL": redis_url}
    message = refusal("api", BNSERVE_PORT=str(free_port()), **stores)
    assert "MLflow 3.16.1 is too old: bnserve needs 3.17 or later" in message


def test_a_kill_in_the_middle_of_a_migration_leaves_the_database_as_it_was(old_mlflow, tmp_path):
    database = Path(shutil.copy(old_mlflow.database, tmp_path))
    before = content_of(database)
    killed = subprocess.run([sys.executable, "-c", DIE_WHILE_MIGRATING, f"sqlite:///{database}"])
    assert killed.returncode == -signal.SIGKILL
    assert (tmp_path / "mlflow.db.migrating").exists()
    assert content_of(database) == before

    bring_up_to_date(f"sqlite:///{database}")
    after = content_of(database)
    assert after != before
    assert any("from-before" in line for line in after)
    assert not list(tmp_path.glob("*.migrating*"))


def test_a_database_of_a_later_mlflow_is_named_and_left_alone(old_mlflow, tmp_path):
    database = shutil.copy(old_mlflow.database, tmp_path)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'from_the_future'")
    before = content_of(database)
    with pytest.raises(BnserveError, match="A later MLflow has used it"):
        bring_up_to_date(f"sqlite:///{database}")
    assert content_of(database) == before


def test_up_migrates_the_database_and_keeps_what_it_held(server):
    models = from_mlflow(server, SEARCH, "admin-key").json()["registered_models"]
    assert {"from-before", "paint"} <= {model["name"] for model in models}


@pytest.fixture(scope="module")
def dataset(server):
    """Where MLflow serves a user's table."""
    dataset_id = server.http.post("/v1/datasets", files={"file": PAINT_CSV}).json()["id"]
    return f"/api/2.0/mlflow-artifacts/artifacts/bnserve/datasets/{dataset_id}/table"


def test_only_an_admin_key_or_the_homes_token_reads_a_dataset(server, dataset):
    for key in (None, "other-key", "wrong"):
        assert from_mlflow(server, dataset, key).status_code == 401
    assert from_mlflow(server, "/").headers["WWW-Authenticate"].startswith("Basic")
    token = server.home / "mlflow.token"
    assert token.stat().st_mode & 0o777 == 0o600
    for key in ("admin-key", token.read_text()):
        assert from_mlflow(server, dataset, key).text == PAINT_CSV
        assert from_mlflow(server, dataset, auth=("anyone", key)).text == PAINT_CSV


def test_bnserve_logs_in_with_a_bearer_token(server):
    def client(token):
        return MlflowServer(
            Settings(mlflow_url=server.mlflow_url, mlflow_token=token, mlflow_timeout_seconds=PATIENCE)
        )

    assert client("admin-key").names_in("bnserve/datasets")
    with pytest.raises(Unsuitable, match="BNSERVE_MLFLOW_TOKEN"):
        client("wrong").check_setup()


@pytest.mark.parametrize("origin", ["http://localhost:3000", "http://127.0.0.1:3000", "null"])
def test_a_page_of_another_origin_reads_nothing(server, dataset, mlflow_server, origin):
    assert from_mlflow(server, dataset, "admin-key", headers={"Origin": origin}).status_code == 403
    assert from_mlflow(server, dataset, "admin-key", headers={"Origin": server.mlflow_url}).is_success
    assert (
        httpx.get(mlflow_server.url + SEARCH, headers={"Origin": origin}).status_code == 403
    )  # with no keys


@contextmanager
def no_room_in(folder):
    filler = folder / "filler"
    try:
        with filler.open("wb", buffering=0) as file, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            while True:
                file.write(bytes(4096))
        yield
    finally:
        filler.unlink()


def test_a_full_disk_is_named_and_loaded_models_answer_until_there_is_room_again(server):
    http = server.http

    def predict():
        return http.post("/v1/models/paint/predict", json={"rows": [RED_ROW]}).raise_for_status().json()

    large = PAINT_CSV + "red,1,EU,no\n" * 200_000
    before = predict()
    with no_room_in(server.home):
        for _ in range(2):  # before Redis has given up, and after
            for answer in (
                http.post("/v1/datasets", files={"file": large}),
                http.post("/v1/datasets", files={"file": PAINT_CSV + "red,1,EU,no\n"}),
                http.post("/v1/train", data={"name": "paint", **PAINT}, files={"file": PAINT_CSV + "\n"}),
                http.post("/v1/models/lamp/import", files={"file": LAMP_BIF}),
            ):
                assert (answer.status_code, "disk is full" in answer.text) == (503, True), answer.text
            assert predict() == before
            server.wait_until(lambda: "The Redis server waits for room" in server.log.read_text())
        assert http.get("/readyz").is_success

    wait_until(lambda: http.get("/v1/jobs").is_success)
    assert succeed(http, "paint", PAINT_CSV, **PAINT)["version"] == 2
    server.stop()
