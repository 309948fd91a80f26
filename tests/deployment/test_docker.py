"""The Dockerfile and the Compose file, as far as they can be checked with no container engine."""

import json
import os
import runpy

import pytest

from tests.deployment.manifests import render
from tests.deployment.tools import ROOT, attempt, run
from tests.deployment.topology import SECRET_KEYS

SECRETS = {key: key.lower() for key in SECRET_KEYS}
# Not the checkout's own .env or override file.
CONFIG = ["--file", ROOT / "compose.yaml", "--env-file", os.devnull, "config"]


@pytest.fixture(scope="module")
def services():
    return json.loads(run("docker-compose", *CONFIG, "--format", "json", env=SECRETS))["services"]


def test_hadolint_has_nothing_to_say():
    assert run("hadolint", ROOT / "Dockerfile") == ""


def test_the_build_calls_functions_that_exist():
    assert callable(runpy.run_path(ROOT / "docker/warm_up.py")["warm_everything"])


@pytest.mark.parametrize("key", SECRET_KEYS)
def test_compose_refuses_an_empty_secret(key):
    done = attempt("docker-compose", *CONFIG, env={**SECRETS, key: ""})
    assert done.returncode != 0
    assert key in done.stderr


def test_compose_publishes_the_api_and_the_ui_on_loopback_and_nothing_else(services):
    ports = {
        (name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", ())
    }
    assert ports == {("api", "127.0.0.1"), ("mlflow", "127.0.0.1")}


def test_compose_restricts_every_container(services):
    for name, service in services.items():
        assert service["read_only"], name
        assert service["cap_drop"] == ["ALL"], name


def test_compose_runs_what_kubernetes_runs(services):
    """So the test of the topology holds for both."""
    manifests, secrets = render("base"), {"bnserve": {**SECRETS, "BNSERVE_API_KEYS": ""}}
    assert services.keys() == manifests.containers.keys()
    for name, container in manifests.containers.items():
        service, variables = services[name], manifests.environment(container, secrets)
        command = (service.get("entrypoint") or []) + (service.get("command") or [])
        assert command == manifests.command(container, secrets)
        assert "build" in service or service["image"] == container["image"]
        assert service["environment"].items() <= variables.items()
        if name != "migrate":
            for_sizing = {
                "BNSERVE_MAX_UPLOAD_BYTES",
                "BNSERVE_JOB_THREADS",
                "OMP_NUM_THREADS",
                "REDIS_PASSWORD",
            }
            assert variables.keys() - service["environment"].keys() <= for_sizing
