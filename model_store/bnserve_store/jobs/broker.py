"""The Celery app that the API sends through and the worker runs. A message holds only an id."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError, SSLConnection

from bnserve_store.errors import Unavailable
from bnserve_store.redis.server import connection_options
from bnserve_store.settings import Settings

TRAIN_TASK = "bnserve.train"
REPORT_TASK = "bnserve.report"
EVALUATION_REPORT_TASK = "bnserve.evaluation_report"
EXPIRE_TASK = "bnserve.expire"
PERFORMANCE_TASK = "bnserve.performance"
QUEUE = "bnserve.train"

_LAST = 9  # behind every job in the queue


class _Celery(Celery):  # type: ignore[misc]
    """Connects to our Redis, whatever CELERY_BROKER_URL and its kin say."""

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(self.conf.bnserve_redis_url, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(self.conf.bnserve_redis_url, **options)


def create_celery(settings: Settings) -> Celery:
    timeout, redis = settings.redis_timeout_seconds, connection_options(settings)
    tls = {name: value for name, value in redis.items() if name.startswith("ssl_")}
    uses_tls = redis.get("connection_class") is SSLConnection
    app = _Celery("bnserve", loader="app", backend="disabled", set_as_current=False)
    app.conf.update(
        bnserve_redis_url=_kombu_url(redis),
        broker_use_ssl=uses_tls and {"ssl_cert_reqs": "required", **tls},  # by default kombu trusts anyone
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        broker_transport_options={
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            "max_retries": 0,
        },
    )
    return app


class Broker:
    def __init__(self, settings: Settings) -> None:
        self._app = create_celery(settings)

    def send_job(self, job_id: str) -> None:
        self._send(TRAIN_TASK, job_id, task_id=job_id)

    def send_report(self, name: str, number: int) -> None:
        """Ask for the report of a version that no worker trained."""
        self._send(REPORT_TASK, name, number, priority=_LAST)

    def send_evaluation_report(self, name: str, number: int, run_id: str) -> None:
        self._send(EVALUATION_REPORT_TASK, name, number, run_id, priority=_LAST)

    def send_expiry(self, dataset_id: str) -> None:
        self._send(EXPIRE_TASK, dataset_id)

    def send_performance(self, name: str) -> None:
        self._send(PERFORMANCE_TASK, name)

    def _send(self, task: str, *arguments: object, **options: object) -> None:
        try:
            # A new connection each time: one that is kept would stay with the old primary after a failover.
            with self._app.connection_for_write() as connection:
                self._app.send_task(task, arguments, ignore_result=True, connection=connection, **options)
        except (OperationalError, RedisError) as error:
            raise Unavailable("Redis cannot be reached. Try again shortly.") from error


def _kombu_url(redis: Mapping[str, Any]) -> str:
    """redis-py's options, in the one spelling that kombu cannot take for anything else."""
    login = ":".join(quote(redis.get(part, ""), safe="") for part in ("username", "password"))
    database = redis.get("db", 0)
    if "path" in redis:
        return f"redis+socket://{login}@{quote(redis['path'])}?virtual_host={database}"
    host = redis.get("host", "localhost")
    return f"redis://{login}@{f'[{host}]' if ':' in host else host}:{redis.get('port', 6379)}/{database}"
