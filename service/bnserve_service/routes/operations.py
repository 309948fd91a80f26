"""The routes for probes and for Prometheus."""

from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.replies import Reply, bytes_reply
from bnserve_service.process.service import Health, current_service

resource = Resource("operations", "Probes and metrics.")


@resource.view("GET /healthz", "public", quick=True)
def liveness(call: Call) -> dict[str, Any]:
    """Whether the process runs"""
    return {"status": "alive"}


@resource.view("GET /readyz", "public", quick=True)
async def readiness(call: Call) -> Health:
    """Whether the process can serve, and whether Redis and MLflow answer

    It stays ready while either is down, as it can still predict.
    """
    return await call.service.health()


@resource.view("GET /metrics", "read", work="prediction", gives_files=["text/plain"])
def metrics() -> Reply:
    """Prometheus metrics for all the server's processes"""
    return bytes_reply(current_service().metrics.exposition(), CONTENT_TYPE_PLAIN_0_0_4)
