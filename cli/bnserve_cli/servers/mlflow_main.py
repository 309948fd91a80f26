"""What `mlflow server --workers 1` does, in one process: that command imports all of MLflow twice."""

import sys

from bnserve_store.process.startup import loading_libraries


def serve(port: int) -> None:
    with loading_libraries():
        import uvicorn
        from mlflow.server.fastapi_app import app
        from mlflow.server.handlers import initialize_backend_stores
        from starlette.responses import FileResponse
        from uvicorn.protocols.http import h11_impl

        # This server has no login. MLflow would still try to import that optional plugin while it serves,
        # and other requests fail on the half-imported module. None tells Python that it is not there.
        sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]
        # Before any request: two that arrive together would each begin to make the database, and ruin it.
        initialize_backend_stores()
    # In their usual pieces of 64 KiB, sending or taking a dataset lasts longer than parsing it.
    FileResponse.chunk_size, h11_impl.HIGH_WATER_LIMIT = 2**20, 2**22  # type: ignore[attr-defined]
    uvicorn.run(app, host="127.0.0.1", port=port, access_log=False, timeout_graceful_shutdown=2)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
