"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pandas as pd
import pytest

from tests.deployment.tools import tool

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"^```({language})\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def url(api):
    return api.url


def run_examples(pages, url, folder):
    """All that they print."""
    environment = {
        **os.environ,
        "BNSERVE_URL": url,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    printed = ""
    for language, code in (example for page in pages for example in examples(page, "bash|python")):
        program = ["bash", "-ec"] if language == "bash" else [sys.executable, "-c"]
        code = code.replace("http://127.0.0.1:8000", url)
        done = subprocess.run([*program, code], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        printed += done.stdout
    return printed


def test_the_tutorial_and_the_readme(url, tmp_path):
    tool("curl")
    printed = run_examples(["docs/tutorial.md", "README.md"], url, tmp_path)
    predicted, later = (pd.read_csv(tmp_path / name) for name in ("predictions.csv", "later.csv"))
    assert predicted["patient"].tolist() == later["patient"].tolist()
    assert (predicted["class"][later["diagnosis"] == "malignant"] == "malignant").mean() > 0.9
    assert '"model":"screening"' in printed


def test_the_tutorial_after_deployment(url, tmp_path):
    printed = run_examples(["docs/tutorial-monitoring.md"], url, tmp_path)
    performance = printed.partition("Rows with outcomes")[2]
    assert re.findall(r"^Drifted +(\w+)", printed, re.MULTILINE) == ["yes", "no"]
    assert re.search(r"^tenure .* Has its unit changed", printed, re.MULTILINE)
    promised, found = (
        float(re.search(rf"^{row} .* (\S+) +\S+$", performance, re.MULTILINE)[1])
        for row in ("in training", "all")
    )
    assert found > promised + 0.05
    assert "on 2,000 outcomes" in printed
    assert "The replayed version is better" in printed
    assert (
        httpx.get(f"{url}/v1/models/churn/alias-history").json()["items"][0]["reason"] == "Better on week 2"
    )


def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    with pytest.warns(UserWarning, match="summed out"):
        exec("\n".join(code for _, code in examples("docs/python.md", "python")), names)
    assert sum(names["answer"].posteriors["proline"].values()) == pytest.approx(1)


def test_the_page_on_validation():
    names = {}
    exec(examples("docs/validation.md", "python")[0][1], names)
    assert len(names["model"].validation_.breakdowns[0].parts) == 4


def test_the_page_on_numeric_targets():
    names = {}
    exec("\n".join(code for _, code in examples("docs/numeric-targets.md", "python")), names)
    why = names["why"]
    assert sum(one.contribution for one in why.weights) == pytest.approx(why.mean - why.prior_mean)
    assert 0.85 < names["model"].metrics_["cover"] < 0.95


def test_the_page_on_answers():
    names = {}
    exec(examples("docs/answers.md", "python")[0][1], names)
    assert len(names["found"].reasons[1]) == 3
    assert names["filled"][["alcohol", "proline"]].notna().all(axis=None)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
