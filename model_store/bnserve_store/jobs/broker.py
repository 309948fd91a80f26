"""The Celery app that the API sends through and the worker runs. A message holds only an id."""

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from bnserve_store.errors import Unavailable
from bnserve_store.settings import Settings

TRAIN_TASK = "bnserve.train"
REPORT_TASK = "bnserve.report"
EXPIRE_TASK = "bnserve.expire"
QUEUE = "bnserve.train"

_LAST = 9  # behind every job in the queue


def create_celery(settings: Settings) -> Celery:
    url, timeout = settings.redis_url, settings.redis_timeout_seconds
    if url.startswith("unix://"):
        url = url.replace("unix://", "redis+socket://").replace("?db=", "?virtual_host=")
    app = Celery("bnserve", broker=url, set_as_current=False)
    app.conf.update(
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

    def send_expiry(self, dataset_id: str) -> None:
        self._send(EXPIRE_TASK, dataset_id)

    def _send(self, task: str, *arguments: object, **options: object) -> None:
        try:
            self._app.send_task(task, arguments, ignore_result=True, **options)
        except (OperationalError, RedisError) as error:
            raise Unavailable("Redis cannot be reached. Try again shortly.") from error
