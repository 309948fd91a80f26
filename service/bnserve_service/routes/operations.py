from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.replies import Reply, bytes_reply, json_reply
from bnserve_service.process.readiness import Health

resource = Resource("operations", "Probes and metrics.")


@resource.route("GET /healthz", "public", quick=True, gives={"type": "object"})
def liveness(call: Call) -> Reply:
    """Whether the process runs"""
    return json_reply({"status": "alive"})


@resource.route("GET /readyz", "public", quick=True, gives=Health)
def readiness(call: Call) -> Reply:
    """Whether the process can serve, and whether Redis and MLflow answer

    It stays ready while either is down, as it can still predict.
    """
    return json_reply(call.service.readiness.check())


@resource.route("GET /metrics", "read", quick=True, gives_files=["text/plain"])
def metrics(call: Call) -> Reply:
    """Prometheus metrics for all the server's processes"""
    return bytes_reply(call.service.metrics.exposition(), CONTENT_TYPE_PLAIN_0_0_4)
