"""The aliases of loaded models, shared through Redis so that one process asks MLflow for all.

Whoever reads a route from MLflow publishes it. If it differs from the one before, it goes on a stream that
wakes every API process. One that holds another route then asks MLflow itself, as routes may arrive out of
order. The shared routes stand in only when MLflow cannot answer.
"""

import time
from collections.abc import Collection, Mapping

from bnserve_store.mlflow.versions import Route
from bnserve_store.records import dump_record, load_record, record_of
from bnserve_store.redis.server import RedisServer, key

WATCH_SECONDS = 60

_ROUTES = key("routes")
_CHANGES = key("route-changes")
_WATCHED = key("watched")
_PUBLISH = """
for i = 1, #ARGV, 2 do
    local name, route = ARGV[i], ARGV[i + 1]
    if (redis.call('HGET', KEYS[1], name) or '') ~= route then
        if route == '' then
            redis.call('HDEL', KEYS[1], name)
        else
            redis.call('HSET', KEYS[1], name, route)
        end
        redis.call('XADD', KEYS[2], 'MAXLEN', '~', 10000, '*', 'name', name, 'route', route)
    end
end
"""


class SharedRoutes:
    def __init__(self, redis: RedisServer) -> None:
        self._redis = redis

    def publish(self, routes: Mapping[str, Route | None]) -> None:
        """None stands for a model that does not exist."""
        flat = [
            part for name, route in routes.items() for part in (name, dump_record(route) if route else "")
        ]
        with self._redis.connect() as client:
            client.eval(_PUBLISH, 2, _ROUTES, _CHANGES, *flat)

    def get(self, name: str) -> Route | None:
        with self._redis.connect() as client:
            return _route_in(client.hget(_ROUTES, name))

    def watch(self, names: Collection[str]) -> None:
        """Have these names looked after for the next `WATCH_SECONDS`."""
        if names:
            with self._redis.connect() as client:
                client.zadd(_WATCHED, dict.fromkeys(names, time.time() + WATCH_SECONDS))

    def watched(self) -> list[str]:
        with self._redis.connect() as client:
            _, names = (
                client.pipeline().zremrangebyscore(_WATCHED, 0, time.time()).zrange(_WATCHED, 0, -1).execute()
            )
        return [name.decode() for name in names]

    def newest_change(self) -> bytes:
        with self._redis.connect() as client:
            newest = client.xrevrange(_CHANGES, count=1)
        return bytes(newest[0][0]) if newest else b"0"

    def changes(self, after: bytes, wait_seconds: float) -> tuple[bytes, dict[str, Route | None]]:
        """The new position in the stream, and the routes that were published after the old one."""
        with self._redis.connect() as client:
            streams = client.xread({_CHANGES: after}, block=int(wait_seconds * 1000))
        entries = streams[0][1] if streams else []
        routes = {fields[b"name"].decode(): _route_in(fields[b"route"]) for _, fields in entries}
        return entries[-1][0] if entries else after, routes


def _route_in(stored: bytes | None) -> Route | None:
    return record_of(Route, load_record(stored)) if stored else None
