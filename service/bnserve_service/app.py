"""The Flask application. It serves the `resource` of each module in `routes/`; see `api/endpoints.py`."""

import threading
from importlib import import_module
from pkgutil import iter_modules

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed
from werkzeug.routing import PathConverter

from bnserve.errors import quote
from bnserve_service import routes
from bnserve_service.api.endpoints import endpoint_of
from bnserve_service.api.openapi import create_api
from bnserve_service.api.problems import error_reply
from bnserve_service.console import pages
from bnserve_service.process.service import Service
from bnserve_service.protocols import mlflow_scoring, open_inference
from bnserve_store.settings import Settings


class _AnyText(PathConverter):
    """For ids that users choose, which may start with a slash or hold a line break."""

    regex = "(?s:.+)"
    part_isolating = False


def create_app(settings: Settings | None = None) -> Flask:
    """The settings come from BNSERVE_* variables by default. It starts threads, so fork first."""
    app = Flask(__name__, static_folder=None)
    app.extensions["bnserve"] = service = Service(settings or Settings.from_environment())
    app.config.update(PROPAGATE_EXCEPTIONS=True, PROVIDE_AUTOMATIC_OPTIONS=False)
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    app.url_map.converters["text"] = _AnyText
    api = create_api(app)
    own = [import_module(found.name) for found in iter_modules(routes.__path__, f"{routes.__name__}.")]
    for module in (*own, open_inference, mlflow_scoring):
        api.register_blueprint(module.resource)
    app.register_blueprint(pages.pages)

    @app.before_request
    def check_access() -> None:
        """The loop has checked before it took the body. This keeps the app closed without the loop too."""
        service.access.check(request.environ, endpoint_of(app, request.endpoint, request.path).scope)

    @app.errorhandler(Exception)
    @app.errorhandler(HTTPException)
    def explain(error: Exception) -> Response:
        path = quote(request.path)
        if error is request.routing_exception and isinstance(error, MethodNotAllowed):
            error.description = f"{path} takes only {', '.join(sorted(error.valid_methods or ()))}."
        elif error is request.routing_exception:
            error.description = f"There is nothing at {path}. The API is described at /docs."
        return error_reply(error, endpoint_of(app, request.endpoint, request.path).errors).for_flask()

    threading.Thread(target=service.metrics.keep_publishing, name="metrics", daemon=True).start()
    threading.Thread(target=service.recorder.keep_flushing, name="recorder", daemon=True).start()
    return app
