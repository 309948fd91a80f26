"""The Flask application."""

import threading
from typing import NoReturn

from flask import Flask
from werkzeug.exceptions import HTTPException

from bnserve_service.api.access import Access
from bnserve_service.api.openapi import create_api
from bnserve_service.console import layouts
from bnserve_service.console.pages import pages
from bnserve_service.gateway import Gateway
from bnserve_service.process.service import Service
from bnserve_service.protocols import mlflow_scoring, open_inference
from bnserve_service.routes import (
    aliases,
    datasets,
    jobs,
    learners,
    models,
    network_files,
    operations,
    predictions,
    questions,
)
from bnserve_store.settings import Settings

_RESOURCES = (
    datasets,
    learners,
    jobs,
    predictions,
    questions,
    models,
    layouts,
    aliases,
    network_files,
    open_inference,
    mlflow_scoring,
    operations,
)


def create_app(settings: Settings | None = None) -> Flask:
    """The settings come from BNSERVE_* variables by default. It starts threads, so fork first."""
    settings = settings or Settings.from_environment()
    access, service = Access(settings), Service(settings)
    app = Flask(__name__, static_folder=None)
    app.config.update(PROPAGATE_EXCEPTIONS=True, PROVIDE_AUTOMATIC_OPTIONS=False)
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    api = create_api(app)
    for module in _RESOURCES:
        api.register_blueprint(module.resource.blueprint)
    app.register_blueprint(pages)
    app.register_error_handler(HTTPException, _leave_to_gateway)
    app.wsgi_app = Gateway(app, service, access)  # type: ignore[method-assign]
    threading.Thread(target=service.metrics.keep_publishing, name="metrics", daemon=True).start()
    return app


def _leave_to_gateway(error: HTTPException) -> NoReturn:
    raise error
