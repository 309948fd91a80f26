"""How a view joins the API: its route, who may call it, and its part of the OpenAPI document."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from flask_smorest import Blueprint

from bnserve_service.api.access import Scope
from bnserve_service.api.openapi import operation, path_parameters
from bnserve_service.api.problems import ErrorForm, as_problem_json
from bnserve_service.api.replies import Reply

_View = TypeVar("_View", bound=Callable[..., Reply])


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A view takes the `Call` and the parts of the path. A `quick` one may use the threads kept for those."""

    view: Callable[..., Reply]
    scope: Scope
    quick: bool
    errors: ErrorForm = as_problem_json
    refuses_fields: bool = False


class Resource:
    """Some views that belong together."""

    def __init__(self, name: str, description: str, errors: ErrorForm = as_problem_json) -> None:
        self.blueprint = Blueprint(name, __name__, description=description)
        self._errors = errors

    def route(
        self,
        request: str,
        scope: Scope,
        *,
        quick: bool = False,
        takes: Any = None,
        gives: Any = None,
        status: int = 200,
        gives_files: Sequence[str] = (),
        idempotent: bool = False,
    ) -> Callable[[_View], _View]:
        """`request` is a method and a rule. The arguments from `takes` on describe it in the document."""
        method, rule = request.split()

        def register(view: _View) -> _View:
            problems = self._errors is as_problem_json
            document = operation(method, scope, takes, gives, status, gives_files, idempotent, problems)
            documented = self.blueprint.doc(**document)(view)
            # Probes, scrapers and the standard protocols' clients may add parameters of their own.
            refuses_fields = takes is None and problems and rule.startswith("/v1/")
            documented.endpoint = Endpoint(view, scope, quick, self._errors, refuses_fields)
            self.blueprint.route(rule, methods=[method], parameters=path_parameters(rule))(documented)
            return view

        return register
