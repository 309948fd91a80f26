"""MLflow's server as bnserve runs it: behind a guard, and on a database that an upgrade cannot ruin.

It is one process. `mlflow server --workers 1` would import all of MLflow twice, and takes no middleware.
"""

import os

from bnserve.errors import BnserveError
from bnserve_store.process.startup import loading_libraries
from bnserve_store.settings import Settings, variable_of

_QUIET_DEFAULTS = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


def serve(settings: Settings, host: str, port: int, database: str, artifacts: str) -> None:
    keys = [key for key, scopes in settings.scopes_by_key.items() if "admin" in scopes]
    keys += filter(None, [settings.mlflow_token])
    if not keys and (settings.scopes_by_key or host not in ("127.0.0.1", "::1", "localhost")):
        raise BnserveError(
            f"MLflow needs a key here. Set {variable_of('api_key')} or {variable_of('mlflow_token')}."
        )
    for name, value in _QUIET_DEFAULTS.items():
        os.environ.setdefault(name, value)
    os.environ |= {  # how `mlflow server` hands on its options
        "_MLFLOW_SERVER_FILE_STORE": database,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": artifacts,
        "_MLFLOW_SGI_NAME": "uvicorn",
    }
    with loading_libraries():
        # MLflow would import its login in the middle of a request, and others would find it half made.
        import mlflow.server.auth  # noqa: F401
        import uvicorn
        from mlflow.server.fastapi_app import app
        from mlflow.server.handlers import initialize_backend_stores

        from bnserve_cli.servers.mlflow_database import bring_up_to_date
        from bnserve_cli.servers.mlflow_guard import Guard, answer_full_disk

        bring_up_to_date(database)
        initialize_backend_stores()
    app.add_exception_handler(OSError, answer_full_disk)
    origins = os.environ.get("MLFLOW_SERVER_CORS_ALLOWED_ORIGINS", "").replace(",", " ").split()
    uvicorn.run(
        Guard(app, keys, origins),
        host=host,
        port=port,
        ws="none",
        lifespan="off",  # its start-up hook serves only the assistant and the job runner, and calls on Docker
        access_log=False,
        timeout_graceful_shutdown=2,
    )
