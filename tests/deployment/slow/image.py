"""The image, built by buildah, run as its own user on a read-only root. Needs root.

IMAGE_FOLDER may name a folder that build-image has already filled.
"""

import io
import json
import os
import re
import shutil
from pathlib import Path
from shlex import join

import httpx
import pytest

from bnserve_cli.servers.children import Program
from tests.deployment.manifests import render
from tests.deployment.tools import SEARCH_PATH, run, tool
from tests.deployment.topology import Topology
from tests.examples import LAMP_BIF
from tests.shared_data import data_path
from tests.skipping import unavailable

_COMPILED = re.compile(r"\[cache\] data saved to '.*/(.*?)-\d+\.py")


class Image:
    def __init__(self, folder):
        self.root = (folder / "root").resolve()
        self.config = json.loads((folder / "image.json").read_text())["OCIv1"]["config"]

    def program(self, arguments, variables, volumes, entrypoint):
        """The mounts are in a namespace of the process's own, and go with it."""
        mounts = {"/dev": "/dev", "/proc": "/proc", **volumes}
        steps = [
            ["mount", "--bind", "--read-only", self.root, self.root],
            *(["mount", "--rbind", folder, f"{self.root}{path}"] for path, folder in mounts.items()),
            [
                *("exec", "chroot", f"--userspec={self.config['User']}", self.root),
                *("env", f"--chdir={self.config['WorkingDir']}"),
                *(self.config["Entrypoint"] if entrypoint else ()),
                *arguments,
            ],
        ]
        script = " && ".join(join(map(str, step)) for step in steps)
        own = dict(entry.split("=", 1) for entry in self.config["Env"])
        environment = {**own, "NUMBA_DEBUG_CACHE": "1", "TINI_SUBREAPER": "1", **variables}
        return Program("image", [tool("unshare"), "--mount", "sh", "-c", script], environment)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    if os.geteuid() != 0:
        unavailable("Building and mounting the image needs root.")
    folder = Path(os.environ.get("IMAGE_FOLDER") or tmp_path_factory.mktemp("image"))
    if not (folder / "image.json").exists():
        tool("buildah"), tool("debootstrap")
        run(Path(__file__).with_name("build-image"), folder, env={**os.environ, "PATH": SEARCH_PATH})
    return Image(folder)


@pytest.fixture(scope="module")
def topology(image):
    with Topology(render("base"), image) as running:
        running.start()
        yield running


def test_it_is_not_root_and_cannot_write_to_its_root(topology):
    api = topology.apis[0]
    assert api.must("id", "-u") == b"10001\n"
    assert b"Read-only file system" in api.execute("touch", "/artifacts/file").stderr


def test_no_request_compiles_a_kernel(topology):
    one, other = map(topology.client, topology.apis)
    for table in ("uci/crx.csv", "uci/vote.csv", "raw/bank.csv"):
        path = data_path(table)
        dataset = one.upload(path)
        names = [column["name"] for column in dataset["columns"]]
        for learner in one.learners()["name"]:
            options = {"arcs": [[names[-1], name] for name in names[:3]]} if learner == "expert" else {}
            request = {"learner": learner, "options": options, "evaluation": {"folds": 2}, "max_seconds": 20}
            job = one.train(dataset=dataset["id"], name=path.stem, target=names[-1], **request)
            ref = f"{path.stem}:{job['version']}"
            assert len(other.predict(ref, path)) == dataset["rows"]
            _question(other, ref, other.sample(ref, 1).drop(columns=names[-1]).iloc[0, :1].to_dict())
        other.evaluate(path.stem, path)
    one.import_network("lamp", io.BytesIO(LAMP_BIF.encode()), target="Fault")
    _question(other, "lamp", {"Lamp": "on"})

    logs = "".join(pod.server.log.read_text() for pod in (*topology.apis, *topology.workers))
    assert "[cache] data loaded" in logs
    assert not _COMPILED.findall(logs), sorted(set(_COMPILED.findall(logs)))
    assert '"level":"error"' not in logs


def test_graphviz_has_its_libraries(topology):
    code = "import pygraphviz; print(pygraphviz.AGraph(string='digraph {a -> b}').draw(None, 'plain', 'dot'))"
    assert b"edge a b" in topology.apis[0].must("python", "-c", code)


def test_mlflow_serves_its_ui(topology):
    assert (
        "<title>MLflow</title>" in httpx.get(topology.mlflow.url, auth=topology.login, trust_env=False).text
    )


def test_the_kernels_load_and_run_on_a_processor_of_2008(topology, image):
    api = topology.apis[0]
    shutil.copy(tool("qemu-x86_64-static"), api.volumes["/tmp"] / "qemu")
    code = "import bnserve.warmup as w, llvmlite.binding as b; w.warm_up(); print(b.get_host_cpu_name())"
    python = ["/tmp/qemu", "-cpu", "Nehalem", "/opt/bnserve/venv/bin/python", "-c", code]
    output = api.must("/opt/bnserve/entrypoint", *python).decode()
    assert "nehalem" in output.split()
    assert "[cache] data loaded" in output
    assert not _COMPILED.search(output)


def _question(client, name, row):
    client.query(name, row)
    client.most_probable(name, row)
    client.sample(name, 10, row)
    client.explain(name, row)
    client.next_test(name, row)
    client.model(name)
