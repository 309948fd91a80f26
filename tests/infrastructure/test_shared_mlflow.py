"""A company's MLflow: behind TLS from its own authority and a login, with other teams' models in it."""

import shutil
import ssl
from importlib.resources import files

import httpx
import pytest

from bnserve.errors import BnserveError
from bnserve_store.errors import Denied, Unsuitable
from bnserve_store.mlflow.server import MlflowServer
from bnserve_store.settings import Settings
from tests.cli.up import up
from tests.examples import LAMP_BIF, PAINT_CSV, RED_ROW
from tests.infrastructure.servers import stock_mlflow
from tests.stack import PATIENCE, wait_until
from tests.store.test_released_records import DATASET, FORMAT_1
from tests.upgrade.homes import succeed

PASSWORD = "a-long-password"
PAINT = {"target": "y", "learner": "naive_bayes"}


def with_login(folder, authority, default_permission):
    config = (files("mlflow") / "server/auth/basic_auth.ini").read_text()
    config = config.replace("= READ", f"= {default_permission}") + "\nauth_cache_ttl_seconds = 600\n"
    (folder / "auth.ini").write_text(config)
    variables = {
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_AUTH_ADMIN_PASSWORD": PASSWORD,
        "MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD,
    }
    return stock_mlflow(folder, "--app-name", "basic-auth", tls=authority, **variables)


@pytest.fixture(scope="module")
def default_permission():
    return "READ"


@pytest.fixture(scope="module")
def company(authority, default_permission, tmp_path_factory):
    """`url_of(user)` has the login in it, and `call` is a request by some user."""
    trust = ssl.create_default_context(cafile=authority.ca)
    with with_login(tmp_path_factory.mktemp("company"), authority, default_permission) as server:

        def call(user, method, endpoint, **fields):
            content = {"params": fields} if method == "GET" else {"json": fields}
            url = f"{server.url}/api/2.0/mlflow/{endpoint}"
            answer = httpx.request(
                method, url, auth=(user, PASSWORD), verify=trust, timeout=PATIENCE, **content
            )
            return answer.raise_for_status().json()

        server.call, server.url_of = call, lambda user: server.url.replace("//", f"//{user}:{PASSWORD}@")
        for user in ("ours", "theirs"):
            call("admin", "POST", "users/create", username=user, password=PASSWORD)
        forecast = call("theirs", "POST", "experiments/create", name="forecast")["experiment_id"]
        run = call("theirs", "POST", "runs/create", experiment_id=forecast)["run"]["info"]
        call("theirs", "POST", "registered-models/create", name="churn")
        place = {"source": run["artifact_uri"], "run_id": run["run_id"]}
        call("theirs", "POST", "model-versions/create", name="churn", **place)
        call("theirs", "POST", "registered-models/create", name="Their model (v2)")
        yield server


@pytest.fixture(scope="module")
def http(company, authority, tmp_path_factory):
    """The API of a `bnserve up` that logs in as an ordinary user."""
    folder = tmp_path_factory.mktemp("up")
    variables = {"BNSERVE_MLFLOW_URL": company.url_of("ours"), "BNSERVE_REPORTS": "false"}
    with up(folder / "home", folder, SSL_CERT_FILE=authority.ca, **variables) as server:
        yield server.http
    assert PASSWORD not in "".join(log.read_text() for log in folder.rglob("*.log"))


@pytest.fixture
def trusting(authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", authority.ca)


def client(url, **settings):
    return MlflowServer(Settings(mlflow_url=url, mlflow_timeout_seconds=PATIENCE, **settings))


def test_an_ordinary_user_trains_promotes_and_deletes(company, http):
    dataset = http.post("/v1/datasets", files={"file": PAINT_CSV}).raise_for_status().json()["id"]
    succeed(http, "paint", dataset=dataset, **PAINT)
    succeed(http, "paint", PAINT_CSV, promote="if_better", **PAINT)
    http.post("/v1/models/lamp/import", files={"file": LAMP_BIF}).raise_for_status()
    http.post("/v1/models/paint/evaluate", json={"dataset": dataset}).raise_for_status()
    http.put("/v1/models/paint/aliases/champion", json={"version": 2}).raise_for_status()
    moves = http.get("/v1/models/paint/alias-history").json()["items"]
    assert [(move["version"], move["at"] is not None) for move in moves] == [(2, True), (1, True)]

    def served():
        return http.post("/v1/models/paint/predict", json={"rows": [RED_ROW]}).json()["version"]

    assert served() == 2
    company.call("ours", "POST", "registered-models/alias", name="paint", alias="champion", version="1")
    wait_until(lambda: served() == 1)

    assert {"paint", "lamp"} <= {model["name"] for model in http.get("/v1/models").json()["items"]}
    http.delete("/v1/models/lamp").raise_for_status()
    assert http.post("/v1/models/lamp/import", files={"file": LAMP_BIF}).json()["version"] == 2
    for name in ("paint", "lamp"):
        http.delete(f"/v1/models/{name}").raise_for_status()
    for one in http.get("/v1/datasets").json()["items"]:
        http.delete(f"/v1/datasets/{one['id']}").raise_for_status()
    assert http.get("/v1/models/paint").status_code == 404
    assert not {"table", "model.bnserve"} & {path.name for path in company.artifacts.rglob("*")}


@pytest.mark.parametrize("name", ["churn", "forecast"])
def test_another_teams_name_is_refused_at_once_and_left_alone(company, http, name):
    trained = http.post("/v1/train", data={"name": name, **PAINT}, files={"file": PAINT_CSV})
    imported = http.post(f"/v1/models/{name}/import", files={"file": LAMP_BIF})
    assert {trained.status_code, imported.status_code} <= {403, 409}, (trained.text, imported.text)
    assert http.delete(f"/v1/models/{name}").status_code in (403, 404, 409)
    assert company.call("theirs", "GET", "registered-models/get", name="churn")


def test_datasets_that_a_release_stored_at_the_top_still_open(company, http):
    shutil.copytree(FORMAT_1 / "artifacts", company.artifacts, dirs_exist_ok=True)
    try:
        assert DATASET in [one["id"] for one in http.get("/v1/datasets").json()["items"]]
        assert succeed(http, "old-paint", dataset=DATASET, **PAINT)["version"] == 1
        refused = http.delete(f"/v1/datasets/{DATASET}")  # an ordinary user cannot, and is told so
        assert (refused.is_client_error, "does not let" in refused.text) == (True, True)
        http.delete("/v1/models/old-paint").raise_for_status()
    finally:
        shutil.rmtree(company.artifacts / "bnserve")


@pytest.mark.usefixtures("trusting")
def test_two_accounts_keep_their_files_apart_unless_they_name_one_experiment(company):
    ours, theirs = client(company.url_of("ours")), client(company.url_of("theirs"))
    ours.write("bnserve/notes/one", b"ours")
    theirs.write("bnserve/notes/two", b"theirs")
    assert (ours.names_in("bnserve/notes"), theirs.names_in("bnserve/notes")) == (["one"], ["two"])
    admin = client(company.url_of("admin"), mlflow_data_experiment="bnserve.data.ours")
    assert admin.read("bnserve/notes/one") == b"ours"
    with pytest.raises(Denied):
        client(company.url_of("theirs"), mlflow_data_experiment="bnserve.data.ours").write("bnserve/x", b"")


@pytest.mark.usefixtures("trusting")
@pytest.mark.parametrize("user", [None, "nobody"])
def test_a_wrong_login_is_named(company, user):
    with pytest.raises(Unsuitable, match="does not accept bnserve's login"):
        client(company.url_of(user) if user else company.url).check_setup()


def test_an_untrusted_certificate_is_named(company, monkeypatch, tmp_path):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with pytest.raises(Unsuitable, match=r"certificate is not trusted.*SSL_CERT_FILE"):
        client(company.url_of("ours")).check_setup()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(BnserveError, match="SSL_CERT_FILE cannot be read"):
        client(company.url_of("ours"))
