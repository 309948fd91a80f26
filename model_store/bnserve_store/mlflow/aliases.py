"""A model's aliases in MLflow, and the record of their moves."""

from collections.abc import Iterator
from dataclasses import dataclass

from bnserve.errors import quote
from bnserve_store.errors import NotFound
from bnserve_store.mlflow.journal import Journal
from bnserve_store.mlflow.registry import Registry
from bnserve_store.mlflow.server import MlflowServer
from bnserve_store.mlflow.versions import Route
from bnserve_store.names import CHAMPION
from bnserve_store.records import PAGE_SIZE, Page, page_of, page_span, record_of, time_text

_FOLDER = "bnserve/alias-moves"


@dataclass(frozen=True)
class Move:
    """`version` is None where the alias was removed. A move that was made directly in MLflow is told from
    the gap that it leaves in the record, and has no time. `key` is the fingerprint of the API key that
    asked for the move, if one did."""

    alias: str
    version: int | None
    previous: int | None
    at: str | None
    reason: str
    key: str | None = None


class Aliases:
    def __init__(self, mlflow: MlflowServer, registry: Registry) -> None:
        self._mlflow = mlflow
        self._registry = registry

    def move(
        self, name: str, route: Route, alias: str, number: int | None, reason: str, key: str | None = None
    ) -> Move:
        """Point an alias at a version or, with no number, remove it. A repeat completes the record."""
        previous = route.aliases.get(alias)
        if previous == number:
            previous = self.last_recorded(name, route, alias)
        elif number is None:
            self._mlflow.send("registered-models/alias", "DELETE", name=name, alias=alias)
        else:
            self._mlflow.send("registered-models/alias", name=name, alias=alias, version=str(number))
        move = Move(alias, number, previous, time_text(), reason, key)
        if previous != number:
            self._journal(name, route).add("json", move)
        return move

    def moves(self, name: str, route: Route, alias: str) -> Iterator[Move]:
        """An alias's recorded moves, newest first. Each is read only when it is reached."""
        journal = self._journal(name, route)
        moves = (record_of(Move, record) for entry in journal.entries() for record in journal.read([entry]))
        return (move for move in moves if move.alias == alias)

    def last_recorded(self, name: str, route: Route, alias: str) -> int | None:
        """Where the alias points, going by the record alone."""
        return next((move.version for move in self.moves(name, route, alias)), None)

    def has_had_champion(self, name: str) -> bool:
        """False also while the record of the first move is still to be written."""
        try:
            route = self._registry.route(name)
        except NotFound:
            return False
        if CHAMPION in route.aliases and self._journal(name, route).entries():
            return True
        return any(self.moves(name, route, CHAMPION))

    def history(self, name: str, limit: int = PAGE_SIZE, page: str | None = None) -> Page[Move]:
        """Newest first."""
        span = page_span(limit, page)
        route = self._registry.route(name)
        pointed: dict[str, int | None] = dict(route.aliases)
        journal = self._journal(name, route)
        entries = journal.entries()
        recorded = [record_of(Move, record) for record in journal.read(entries[: span.stop + 1])]
        moves = []
        for move in recorded:
            if (later := pointed.get(move.alias)) != move.version:
                moves.append(_moved_in_mlflow(move.alias, later, move.version))
            moves.append(move)
            pointed[move.alias] = move.previous
        if len(entries) <= span.stop + 1:
            moves += [_moved_in_mlflow(alias, number, None) for alias, number in pointed.items() if number]
        return page_of(moves[span.start : span.stop], span, len(moves))

    def forget(self, name: str) -> None:
        self._mlflow.remove(f"{_FOLDER}/{name}")

    def _journal(self, name: str, route: Route) -> Journal:
        """A name that is used again starts a new record."""
        return Journal(self._mlflow, f"{_FOLDER}/{name}/{route.created}")


def missing_alias(name: str, alias: str) -> NotFound:
    return NotFound(f"The model {quote(name)} has no alias {quote(alias)}.")


def _moved_in_mlflow(alias: str, version: int | None, previous: int | None) -> Move:
    return Move(alias, version, previous, None, "It was changed directly in MLflow.")
