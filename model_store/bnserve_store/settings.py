"""Every setting of the servers, read from BNSERVE_* variables and checked once, at start."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from functools import cached_property
from typing import Literal
from urllib.parse import urlsplit

import marshmallow
import marshmallow_dataclass

from bnserve.core.options import describe_errors, option
from bnserve.errors import BnserveError
from bnserve_store.names import parse_ref

PREFIX = "BNSERVE_"
SCOPES = frozenset({"predict", "train", "log", "admin"})
TRAINING_VIEW = "workflowType=machine_learning"  # in a link: MLflow's UI for training, not for GenAI

_MIB = 2**20
_DAY = 24 * 3600
_KEY = re.compile(r"[!-~]+")


@dataclass(frozen=True, repr=False)  # no repr: keys and passwords must not reach a log
class Settings:
    host: str = option("127.0.0.1", "The address that the API listens on. Beyond loopback it needs a key.")
    port: int = option(8000, "The API's port.", at_least=1, at_most=65535)
    api_workers: int = option(1, "API processes.", at_least=1)
    api_threads: int = option(64, "Requests that one API process handles at once.", at_least=1)
    api_key: str | None = option(None, "One API key with every scope.")
    api_keys: tuple[str, ...] = option((), "Keys with scopes: `KEY:predict,KEY:predict+train`.")
    allowed_hosts: tuple[str, ...] = option((), "Host names that the API answers to, separated by commas.")
    default_model: str | None = option(None, "The model behind `/invocations`, such as `bank@staging`.")

    max_upload_bytes: int = option(8192 * _MIB, "The largest file, also once unpacked.", at_least=1)
    max_body_bytes: int = option(64 * _MIB, "The largest body that is read whole.", at_least=1)
    max_rows: int = option(1_000_000, "The most rows in one prediction request.", at_least=1)
    max_queue: int = option(100, "The most jobs that may be queued or running.", at_least=1)
    cache_bytes: int = option(1024 * _MIB, "Memory for loaded models, in each API process.", at_least=1)

    worker_jobs: int = option(1, "Jobs that one worker runs at once.", at_least=1)
    job_threads: int | None = option(None, "Threads a job. By default the jobs share the cores.", at_least=1)
    lease_seconds: float = option(15.0, "A job is run again once its worker is silent this long.", at_least=1)
    reports: bool = option(True, "Whether workers draw pictures and a model card for each version.")
    heartbeat_file: str | None = option(None, "A file that a ready worker touches every 5 seconds.")
    max_attempts: int = option(3, "A job fails once it has lost this many workers.", at_least=1)
    outage_seconds: float = option(3600.0, "How long a running job waits for Redis or MLflow.", above=0)
    job_retention_seconds: int = option(7 * _DAY, "How long a finished job is kept.", at_least=1)
    inline_retention_seconds: int = option(_DAY, "How long data sent with a job is kept.", at_least=1)
    drift_retention_seconds: int = option(90 * _DAY, "How long counts of traffic are kept.", at_least=1)

    redis_url: str = option("redis://127.0.0.1:6379/0", "Redis: `redis://`, `rediss://` or `unix://`.")
    redis_timeout_seconds: float = option(1.0, "How long to wait for an answer from Redis.", at_least=0.5)
    mlflow_url: str = option("http://127.0.0.1:5000", "The MLflow server. It must serve artifacts.")
    mlflow_token: str | None = option(None, "A bearer token for MLflow.")
    mlflow_data_experiment: str | None = option(
        None, "The experiment for datasets, where MLflow has a login."
    )
    mlflow_public_url: str | None = option(None, "MLflow as users' browsers reach it, for links.")
    mlflow_timeout_seconds: float = option(4.0, "How long the API waits for an answer from MLflow.", above=0)
    start_wait_seconds: float = option(
        0.0, "How long the API waits for Redis and MLflow before it listens.", at_least=0
    )
    log_level: Literal["debug", "info", "warning", "error"] = option("info", "The least level to log.")

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> "Settings":
        given = {
            variable.removeprefix(PREFIX).lower(): value.strip()
            for variable, value in environment.items()
            if variable.startswith(PREFIX) and value.strip()
        }
        known = {field.name: field for field in fields(cls)}
        _refuse_misspelt(given.keys() - known.keys(), list(known))
        values = {
            name: [part.strip() for part in text.split(",")] if known[name].default == () else text
            for name, text in given.items()
            if name in known
        }
        try:
            settings: Settings = marshmallow_dataclass.class_schema(cls)().load(values)
        except marshmallow.ValidationError as error:
            by_variable = {variable_of(name): text for name, text in error.messages_dict.items()}
            raise BnserveError(f"Bad setting {describe_errors(by_variable)}") from None
        return settings

    def __post_init__(self) -> None:
        _check_url("redis_url", self.redis_url, ("redis", "rediss", "unix"))
        _check_url("mlflow_url", self.mlflow_url, ("http", "https"))
        _check_url("mlflow_public_url", self.mlflow_public_url or self.mlflow_url, ("http", "https"))
        if not all(_KEY.fullmatch(key) and scopes <= SCOPES for key, scopes in self.scopes_by_key.items()):
            raise BnserveError(
                f"{variable_of('api_keys')} must look like KEY:predict,KEY:predict+train. The scopes are "
                "predict, train, log and admin. Any key is printable ASCII with no spaces."
            )
        if self.mlflow_token is not None and not _KEY.fullmatch(self.mlflow_token):
            raise BnserveError(f"{variable_of('mlflow_token')} must be printable ASCII with no spaces.")
        if self.mlflow_token is not None and urlsplit(self.mlflow_url).username:
            raise BnserveError(
                f"Give {variable_of('mlflow_token')} or a user in {variable_of('mlflow_url')}, not both."
            )
        try:
            if self.default_model is not None:
                parse_ref(self.default_model)
        except BnserveError as error:
            raise BnserveError(f"Bad setting {variable_of('default_model')}: {error}") from None

    @cached_property
    def scopes_by_key(self) -> Mapping[str, frozenset[str]]:
        entries = (entry.rpartition(":") for entry in self.api_keys)
        scoped = {key: frozenset(scopes.split("+")) for key, _, scopes in entries}
        return scoped if self.api_key is None else {**scoped, self.api_key: SCOPES}

    @property
    def mlflow_links(self) -> str:
        """Where links to MLflow's UI start. A password in the server's address stays out of them."""
        address = urlsplit(self.mlflow_public_url or self.mlflow_url)
        return address._replace(netloc=address.netloc.rpartition("@")[2]).geturl().rstrip("/")


def variable_of(name: str) -> str:
    return PREFIX + name.upper()


def _refuse_misspelt(unknown: set[str], known: list[str]) -> None:
    # Only near misses: clients and Kubernetes set other variables with the same prefix.
    for name in sorted(unknown):
        for nearest in get_close_matches(name, known, n=1, cutoff=0.85):
            raise BnserveError(f"Unknown setting {variable_of(name)}. Did you mean {variable_of(nearest)}?")


def _check_url(name: str, url: str, schemes: tuple[str, ...]) -> None:
    starts = tuple(f"{scheme}://" for scheme in schemes)
    if not url.startswith(starts):
        raise BnserveError(f"{variable_of(name)} must start with {' or '.join(starts)}.")
    try:
        _ = urlsplit(url).port
    except ValueError:  # its text would quote a part of the password
        raise BnserveError(
            f"{variable_of(name)} has a bad port. If it has a password, percent-encode it."
        ) from None
