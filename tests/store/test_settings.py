import json
import logging
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from bnserve.errors import BnserveError
from bnserve_store.names import Ref, parse_ref
from bnserve_store.process.logs import JsonFormatter
from bnserve_store.settings import SCOPES, Settings, variable_of


def test_variables_are_read_by_type():
    settings = Settings.from_environment(
        {
            "BNSERVE_PORT": "81",
            "BNSERVE_LEASE_SECONDS": "2.5",
            "BNSERVE_ALLOWED_HOSTS": "a.example, b.example",
            "BNSERVE_API_KEY": "all",
            "BNSERVE_API_KEYS": "one:predict,t:wo:predict+train",
            "BNSERVE_DEFAULT_MODEL": "",
        }
    )
    assert (settings.port, settings.lease_seconds, settings.default_model) == (81, 2.5, None)
    assert settings.allowed_hosts == ("a.example", "b.example")
    assert settings.scopes_by_key == {"one": {"predict"}, "t:wo": {"predict", "train"}, "all": SCOPES}


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("BNSERVE_PORT", "http", "BNSERVE_PORT.*integer"),
        ("BNSERVE_MAX_QUEUE", "0", "BNSERVE_MAX_QUEUE.*greater"),
        ("BNSERVE_LOG_LEVEL", "loud", "BNSERVE_LOG_LEVEL"),
        ("BNSERVE_API_KEYS", "s3cret", "BNSERVE_API_KEYS must look like"),
        ("BNSERVE_API_KEYS", "s3cret:root", "BNSERVE_API_KEYS must look like"),
        ("BNSERVE_REDIS_URL", "user:s3cret@redis", "BNSERVE_REDIS_URL must start with redis://"),
        ("BNSERVE_REDIS_URL", "redis://:s3cret/x@redis", "percent-encode"),
        ("BNSERVE_MLFLOW_URL", "sqlite:///mlflow.db", "BNSERVE_MLFLOW_URL must start with http"),
        ("BNSERVE_DEFAULT_MODEL", "a b", "BNSERVE_DEFAULT_MODEL"),
        ("BNSERVE_APIKEY", "s3cret", "Did you mean BNSERVE_API_KEY"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_shown(variable, value, message):
    with pytest.raises(BnserveError, match=message) as raised:
        Settings.from_environment({variable: value})
    assert "s3cret" not in str(raised.value)


def test_variables_of_clients_and_of_kubernetes_are_let_be():
    others = ("BNSERVE_URL", "BNSERVE_HOME", "BNSERVE_API_PORT", "BNSERVE_REDIS_PORT", "BNSERVE_MLFLOW_PORT")
    assert Settings.from_environment(dict.fromkeys(others, "tcp://x:1")) == Settings()


def test_passwords_stay_out_of_links_and_reprs():
    settings = Settings(mlflow_url="https://user:s3cret@mlflow.example/base/", api_key="s3cret")
    assert settings.mlflow_links == "https://mlflow.example/base"
    assert "s3cret" not in repr(settings)


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    assert [field.name for field in fields(Settings) if f"`{variable_of(field.name)}`" not in manual] == []


def test_references():
    assert parse_ref("bank") == Ref("bank", "champion")
    assert parse_ref("bank@staging") == Ref("bank", "staging")
    assert parse_ref("bank:3") == Ref("bank", 3)
    for bad in ("", "bank:0", "bank@", "bank\n", "../bank", "b" * 65, "bank' OR '1"):
        with pytest.raises(BnserveError, match="does not refer to a model"):
            parse_ref(bad)


def test_a_logged_exception_shows_its_place_but_not_its_text():
    try:
        int("a patient's name")
    except ValueError:
        record = logging.makeLogRecord({"msg": "It failed.", "exc_info": sys.exc_info(), "job": "j"})
    text = JsonFormatter().format(record)
    line = json.loads(text)
    assert (line["message"], line["job"], line["exception"]) == ("It failed.", "j", "ValueError")
    assert "test_settings.py" in line["traceback"][0]
    assert "patient" not in text
