"""Serves the console's files. They hold no data, so they need no key."""

from flask import Blueprint, Response

# Trusted types make the browser refuse any string that a script would have parsed as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)

pages = Blueprint("console", __name__, static_folder="static", static_url_path="/console")


@pages.get("/")
def index() -> Response:
    return pages.send_static_file("index.html")


@pages.after_request
def _restrict(response: Response) -> Response:
    response.headers.update({"Content-Security-Policy": _POLICY, "Referrer-Policy": "no-referrer"})
    return response
