"""The models that one process has loaded. Finding a loaded model is one dictionary look-up."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

from bnserve.core.allowance import spend
from bnserve_store.cache.loading import Loaded, Loader
from bnserve_store.errors import NotFound, Unavailable, Unreadable
from bnserve_store.mlflow.aliases import missing_alias
from bnserve_store.mlflow.versions import Route
from bnserve_store.names import parse_ref

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CacheFigures:
    """`models` and `bytes` are as of now; the rest count up from the start of the process."""

    models: int
    bytes: int
    hits: int
    misses: int
    loads: int
    evictions: int
    refusals: int


@dataclass
class _Held:
    """What is loaded under one name, by the references that were asked for."""

    route: Route
    refs: dict[str, Loaded] = field(default_factory=dict)


class ModelCache:
    """A new version is loaded and warmed before it replaces the old one, and only if it loads.

    `on_miss` is called before each load.
    """

    def __init__(self, loader: Loader, max_bytes: int, on_miss: Callable[[], None]) -> None:
        self._loader = loader
        self._on_miss = on_miss
        self.unchecked: set[str] = set()  # names to ask MLflow about as soon as it answers again
        self._max_bytes = max_bytes
        self._by_ref: dict[str, Loaded] = {}
        self._by_name: dict[str, _Held] = {}
        self._changing = threading.RLock()  # held for moments only, never across a request or a load
        self._name_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._requests = self._misses = self._loads = self._evictions = self._refusals = 0

    def get(self, ref: str) -> Loaded:
        loaded = self._by_ref.get(ref) or self._miss(ref)
        self._requests = loaded.used = self._requests + 1
        return loaded

    def figures(self) -> CacheFigures:
        loaded = self.loaded()
        size, hits = sum(one.net.nbytes for one in loaded), max(self._requests - self._misses, 0)
        return CacheFigures(
            len(loaded), size, hits, self._misses, self._loads, self._evictions, self._refusals
        )

    def loaded(self) -> set[Loaded]:
        with self._changing:
            return set(self._by_ref.values())

    def routes(self) -> dict[str, Route]:
        with self._changing:
            return {name: held.route for name, held in self._by_name.items()}

    def behind(self) -> set[str]:
        """The names with an alias that still serves an older version, because the new one did not load."""
        with self._changing:
            return {
                name
                for name, held in self._by_name.items()
                for ref, loaded in held.refs.items()
                if parse_ref(ref).pointer not in (loaded.number, *held.route.aliases_of(loaded.number))
            }

    def refresh(self, name: str, unless: Route | None = None) -> None:
        """Bring what is loaded under a name in line with MLflow, unless it is in line with a given route."""
        with self._alone(name), suppress(NotFound):
            if (held := self._by_name.get(name)) and held.route != unless:
                self._follow(name, self._route(name))

    def follow_change(self, name: str) -> None:
        """After a change that this process made, so that its very next request sees it."""
        with suppress(Unavailable):  # the change is made, and the refresher will follow it
            self.refresh(name)

    def _trim(self) -> None:
        """Drop the least recently used models until the rest fit. The last one stays, whatever its size."""
        with self._changing:
            loaded = sorted(self.loaded(), key=lambda one: one.used)
            excess = sum(one.net.nbytes for one in loaded) - self._max_bytes
            for oldest in loaded[:-1]:
                if excess <= 0:
                    break
                excess -= oldest.net.nbytes
                self._drop(oldest.name, oldest)
                self._evictions += 1

    def _miss(self, ref: str) -> Loaded:
        spend()  # so that a caller who may not wait, as on an event loop, is turned away
        name = parse_ref(ref).name
        with self._alone(name):
            if (loaded := self._by_ref.get(ref)) is not None:
                return loaded
            self._on_miss()
            route = None
            try:
                route = self._route(name)
                self._follow(name, route)
                loaded = self._resolve(ref, route)
            except (Unavailable, Unreadable):
                route = route or self._loader.shared_route(name)
                if route is None or (loaded := self._stand_in(ref, route)) is None:
                    raise
                self.unchecked.add(name)
            self._misses += 1
            self._put(ref, loaded, route)
            return loaded

    def _route(self, name: str) -> Route:
        try:
            route = self._loader.route(name)
        except NotFound:
            if name in self._by_name or self._loader.shared_route(name):
                self._drop(name)
                with suppress(Unavailable):
                    self._loader.forget(name)
            raise
        self._drop_namesake(name, route)
        return route

    def _drop_namesake(self, name: str, route: Route) -> None:
        """What is loaded may be of a deleted model, whose name was then used again."""
        if (held := self._by_name.get(name)) and held.route.created != route.created:
            self._drop(name)

    def _follow(self, name: str, route: Route) -> None:
        with self._changing:
            if (held := self._by_name.get(name)) is None:
                return
            refs = dict(held.refs)
        if held.route.updated != route.updated:
            for old in set(refs.values()):
                if old.number not in route.aliases.values() and not self._loader.is_registered(old.version):
                    self._drop(name, old)
        for ref, old in refs.items():
            try:
                if _number(ref, route) != old.number:
                    self._put(ref, self._resolve(ref, route), None)
            except NotFound:
                self._drop(name, ref=ref)
            except Unreadable as error:
                _log.error("%s cannot follow its alias. %s", ref, error)
        with self._changing:
            held.route = route
            for loaded in held.refs.values():
                loaded.version = replace(loaded.version, aliases=route.aliases_of(loaded.number))
                loaded.logging = route.logging

    def _resolve(self, text: str, route: Route) -> Loaded:
        ref = parse_ref(text)
        number = _number(text, route)
        loaded = self._held(ref.name, number)
        if loaded is None:
            try:
                loaded = self._loader.load(ref.name, number)
            except Unreadable:
                self._refusals += 1
                raise
            self._loads += 1
        if isinstance(ref.pointer, str):
            self._loader.note_served(ref.name, ref.pointer, number)
        return loaded

    def _stand_in(self, text: str, route: Route) -> Loaded | None:
        """Without MLflow's file: Redis's copy of the version, or else of the alias's last good version."""
        ref = parse_ref(text)
        self._drop_namesake(ref.name, route)
        numbers: list[int | None] = [ref.pointer] if isinstance(ref.pointer, int) else []
        if isinstance(ref.pointer, str) and ref.pointer in route.aliases:
            numbers = [route.aliases[ref.pointer], self._loader.last_served(ref.name, ref.pointer)]
        for number in filter(None, numbers):
            if loaded := self._held(ref.name, number):
                return loaded
            if loaded := self._loader.load_copy(ref.name, number, route):
                self._loads += 1
                return loaded
        return None

    def _held(self, name: str, number: int) -> Loaded | None:
        with self._changing:
            refs = self._by_name[name].refs if name in self._by_name else {}
            return next((loaded for loaded in refs.values() if loaded.number == number), None)

    def _put(self, ref: str, loaded: Loaded, route: Route | None) -> None:
        with self._changing:
            if loaded.name not in self._by_name:
                if route is None:
                    return  # evicted meanwhile
                self._by_name[loaded.name] = _Held(route)
            old, loaded.logging = self._by_ref.get(ref), self._by_name[loaded.name].route.logging
            loaded.used = max(loaded.used, self._requests + 1 if old is None else old.used)
            self._by_name[loaded.name].refs[ref] = self._by_ref[ref] = loaded
            if old is not loaded:
                self._trim()

    def _drop(self, name: str, loaded: Loaded | None = None, ref: str | None = None) -> None:
        """Drop all of a name, or only one version or one reference."""
        with self._changing:
            refs = self._by_name[name].refs if name in self._by_name else {}
            for text in [text for text, one in refs.items() if loaded in (None, one) and ref in (None, text)]:
                del refs[text], self._by_ref[text]
            if not refs:
                self._by_name.pop(name, None)

    @contextmanager
    def _alone(self, name: str) -> Iterator[None]:
        """One thread works on a name at a time, so many requests for a cold model load it once."""
        with self._changing:
            lock = self._name_locks.setdefault(name, threading.Lock())
        with lock:
            yield


def _number(text: str, route: Route) -> int:
    ref = parse_ref(text)
    if isinstance(ref.pointer, int):
        return ref.pointer
    if ref.pointer not in route.aliases:
        raise missing_alias(ref.name, ref.pointer)
    return route.aliases[ref.pointer]
