"""What `mlflow server --workers 1` does, in one process: that command imports all of MLflow twice."""

import sys

from bnserve_store.process.startup import loading_libraries


def serve(port: int) -> None:
    with loading_libraries():
        # MLflow would import its login in the middle of a request, and others would find it half made.
        import mlflow.server.auth  # noqa: F401
        import uvicorn
        from mlflow.server.fastapi_app import app
        from mlflow.server.handlers import initialize_backend_stores

        # Before any request: two that arrive together would each begin to make the database, and ruin it.
        initialize_backend_stores()
    # Its start-up hook serves only the assistant and the job runner, and would call on Docker.
    uvicorn.run(
        app, host="127.0.0.1", port=port, lifespan="off", access_log=False, timeout_graceful_shutdown=2
    )


if __name__ == "__main__":
    serve(int(sys.argv[1]))
