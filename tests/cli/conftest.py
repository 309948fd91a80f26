import json

import pytest
from click.testing import CliRunner

from bnserve_cli import Client
from bnserve_cli.main import main
from tests.examples import PAINT_CSV
from tests.service.conftest import http, lamp, paint

__all__ = ["http", "lamp", "paint"]


@pytest.fixture
def client(api):
    with Client(api.url) as connected:
        yield connected


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, which holds paint.csv."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "paint.csv").write_text(PAINT_CSV)
    return tmp_path


@pytest.fixture
def run(api, folder):
    """Runs a command that must end with `status`. With `--json`, the result has `json`."""

    def invoke(*arguments, status=0, input=None, **environment):
        variables = {"BNSERVE_URL": api.url, **environment}
        result = CliRunner().invoke(main, list(map(str, arguments)), input, variables, catch_exceptions=False)
        assert result.exit_code == status, result.output
        if "--json" in arguments and status == 0:
            result.json = json.loads(result.stdout)
        return result

    return invoke
