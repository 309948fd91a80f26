"""What the manifests must hold to, beyond being valid."""

from dataclasses import fields
from importlib.metadata import version
from itertools import permutations

import pytest

from bnserve_store.settings import Settings, variable_of
from tests.deployment.manifests import port_number, render, selects
from tests.deployment.topology import SECRET_KEYS

SECRETS = {"bnserve": {key: key.lower() for key in SECRET_KEYS}}
NEEDED_ROUTES = {
    ("api", "redis", 6379),
    ("api", "mlflow", 5000),
    ("worker", "redis", 6379),
    ("worker", "mlflow", 5000),
    ("mlflow", "postgres", 5432),
    ("stranger", "api", 8000),
    ("keda", "api", 8000),
}


@pytest.fixture(scope="module")
def base():
    return render("base")


def test_every_container_is_bounded_and_has_a_read_only_root(base):
    assert base.containers.keys() == {"api", "worker", "mlflow", "migrate", "redis", "postgres"}
    for name, container in base.containers.items():
        assert container["securityContext"]["readOnlyRootFilesystem"], name
        assert {"cpu", "memory"} <= container["resources"]["requests"].keys(), name
        assert "memory" in container["resources"]["limits"], name


def test_our_containers_run_this_release_through_its_entrypoint(base):
    for name in ("api", "worker", "mlflow", "migrate"):
        container = base.containers[name]
        assert container["image"] == f"bnserve:{version('bnserve')}"
        assert "command" not in container
        assert "/tmp" in [mount["mountPath"] for mount in container["volumeMounts"]]


def test_every_variable_is_a_setting(base):
    known = {variable_of(field.name) for field in fields(Settings)}
    for name in ("api", "worker", "mlflow"):
        variables = base.environment(base.containers[name], SECRETS)
        assert {variable for variable in variables if variable.startswith("BNSERVE_")} <= known


@pytest.mark.parametrize("key", SECRET_KEYS)
def test_a_secret_has_no_default(base, key):
    assert not base.of_kind("Secret")
    others = {"bnserve": {name: "set" for name in SECRET_KEYS if name != key}}
    with pytest.raises(KeyError, match=key):
        for container in base.containers.values():
            base.environment(container, others)


def test_services_budgets_and_scalers_find_their_pods():
    manifests = render("overlays/keda")

    def selected(selector):
        return [name for name, pod in manifests.pods.items() if selects(selector, pod["metadata"]["labels"])]

    for name, service in manifests.of_kind("Service").items():
        assert service["spec"].get("type", "ClusterIP") == "ClusterIP"
        assert selected({"matchLabels": service["spec"]["selector"]}) == [name]
        for port in service["spec"]["ports"]:
            assert port_number(manifests.containers[name], port["targetPort"]) == port["port"]
    for name, budget in manifests.of_kind("PodDisruptionBudget").items():
        assert selected(budget["spec"]["selector"]) == [name]
    scalers = manifests.of_kind("HorizontalPodAutoscaler", "ScaledObject")
    assert scalers.keys() == {"api", "worker"}
    for scaler in scalers.values():
        assert "replicas" not in manifests.workloads[scaler["spec"]["scaleTargetRef"]["name"]]["spec"]


@pytest.mark.parametrize(
    ("folders", "more"),
    [
        (["base"], set()),
        (["overlays/keda"], {("keda", "redis", 6379)}),
        (["base", "components/s3"], {("mlflow", "stranger", 443), ("mlflow", "keda", 443)}),
    ],
)
def test_network_policies_allow_only_the_routes_that_are_needed(folders, more):
    manifests = render(*folders)
    pods = {name: ("bnserve", pod["metadata"]["labels"]) for name, pod in manifests.pods.items()}
    outside = {"stranger": ("default", pods["api"][1]), "keda": ("keda", {})}
    ends = pods | outside
    open_routes = {
        (source, target, port)
        for source, target in permutations(ends, 2)
        for port in (443, 5000, 5432, 6379, 8000)
        if (source in pods or target in pods)
        and _allows(manifests, "Egress", ends[source], ends[target], port)
        and _allows(manifests, "Ingress", ends[target], ends[source], port)
    }
    assert open_routes == NEEDED_ROUTES | more


def _allows(manifests, direction, pod, peer, port):
    """A pod that no policy selects is open. Otherwise some rule must name both the peer and the port."""
    namespace, labels = pod
    policies = [
        policy["spec"]
        for policy in manifests.of_kind("NetworkPolicy").values()
        if policy["metadata"]["namespace"] == namespace
        and direction in policy["spec"]["policyTypes"]
        and selects(policy["spec"]["podSelector"], labels)
    ]
    side = {"Ingress": "from", "Egress": "to"}[direction]
    return not policies or any(
        ("ports" not in rule or port in [entry["port"] for entry in rule["ports"]])
        and (side not in rule or any(_names(entry, namespace, peer) for entry in rule[side]))
        for policy in policies
        for rule in policy.get(direction.lower(), ())
    )


def _names(entry, own_namespace, peer):
    namespace, labels = peer
    key = "kubernetes.io/metadata.name"
    namespaces = entry.get("namespaceSelector", {"matchLabels": {key: own_namespace}})
    return selects(namespaces, {key: namespace}) and selects(entry.get("podSelector", {}), labels)
