"""An answer to a request: in memory if it is small, and otherwise in a temporary file."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple
from weakref import WeakSet

from flask import Response
from werkzeug.datastructures import MIMEAccept
from werkzeug.exceptions import NotAcceptable
from werkzeug.http import parse_accept_header
from werkzeug.wsgi import FileWrapper

from bnserve.core.allowance import spend
from bnserve.data.writing import MEDIA_TYPES
from bnserve.errors import LimitError, quote_all
from bnserve_store.cache.loading import Loaded
from bnserve_store.records import to_json
from bnserve_store.settings import Settings, variable_of

JSON = "application/json"
CHUNK_BYTES = 2**17
LARGE_BYTES = 2**20
PIECE_BYTES = 2**22  # about how much of a long answer is put together at a time
TABLE_FORMATS = {media_type: name for name, media_type in MEDIA_TYPES.items()}

_WARNINGS_BYTES = 3000  # proxies often allow only 4 kB for all the headers
_MOST_ROOMY_SPOOLS = 64
_SMALL_SPOOL_BYTES = 2**14
_roomy_spools: WeakSet[IO[bytes]] = WeakSet()

Headers = list[tuple[str, str]]
MoreHeaders = Iterable[tuple[str, str]]


class Reply(NamedTuple):
    body: bytes | IO[bytes]
    status: int
    headers: Headers

    def for_flask(self) -> Response:
        body = self.body if isinstance(self.body, bytes) else FileWrapper(self.body, CHUNK_BYTES)
        return Response(body, self.status, self.headers, direct_passthrough=True)


def bytes_reply(data: bytes, media_type: str, status: int = 200, headers: MoreHeaders = ()) -> Reply:
    return Reply(data, status, [*_describe(media_type, len(data)), *headers])


def json_reply(value: object, status: int = 200, headers: MoreHeaders = ()) -> Reply:
    return bytes_reply(to_json(value), JSON, status, headers)


def long_reply(pieces: Iterable[bytes], media_type: str, settings: Settings) -> Reply:
    """All the pieces are made first, so that a bad last row still gets an error and its status."""
    body, length = spooled(pieces, settings.max_upload_bytes)
    return Reply(body, 200, _describe(media_type, length))


def with_list(
    fields: Mapping[str, object], name: str, items: Iterable[bytes], later: Callable[[], object] | None = None
) -> Iterator[bytes]:
    """A JSON object in pieces: the fields, a long list whose items bring their commas, and `later` fields."""
    yield b'%b,"%b":[' % (to_json(fields)[:-1], name.encode())
    yield from items
    yield b"]}" if later is None else b"]," + to_json(later())[1:]


def spool() -> IO[bytes]:
    """A temporary file that starts in memory. Only the first few to exist at once get much of that."""
    is_roomy = len(_roomy_spools) < _MOST_ROOMY_SPOOLS
    file = SpooledTemporaryFile(LARGE_BYTES if is_roomy else _SMALL_SPOOL_BYTES)  # noqa: SIM115
    if is_roomy:
        _roomy_spools.add(file)
    return file


def spooled(pieces: Iterable[bytes], limit: float) -> tuple[bytes | IO[bytes], int]:
    """The pieces as bytes, or past one chunk as a file; and their length."""
    held: list[bytes] = []
    file, length = None, 0
    try:
        for piece in pieces:
            length += len(piece)
            if length > limit:
                raise LimitError(
                    f"The answer would pass the limit of {limit:,} bytes. "
                    f"Ask for Parquet or for fewer rows, or raise {variable_of('max_upload_bytes')}."
                )
            held.append(piece)
            if length > CHUNK_BYTES:
                spend(0)
                file = file or spool()
                file.writelines(held)
                held.clear()
        if file is not None:
            file.seek(0)
    except BaseException:
        if file is not None:
            file.close()
        raise
    return file or b"".join(held), length


def _describe(media_type: str, length: int) -> Headers:
    is_bare_text = media_type.startswith("text/") and "charset" not in media_type
    return [("Content-Type", media_type + "; charset=utf-8" * is_bare_text), ("Content-Length", str(length))]


@lru_cache(maxsize=64)
def table_type(accept: str | None) -> str:
    """The type in which an Accept header asks for rows: by default, JSON."""
    offers, accepted = (JSON, *TABLE_FORMATS), parse_accept_header(accept or "*/*", MIMEAccept)
    choice = MIMEAccept([(kind.partition(";")[0], quality) for kind, quality in accepted]).best_match(offers)
    if choice is None:
        raise NotAcceptable(f"The Accept header names none of {quote_all(offers)}.")
    return choice


def answer_headers(loaded: Loaded, exact: bool, warnings: Sequence[str]) -> Headers:
    """What a JSON answer would say beside its content, for an answer that is a file."""
    shown, room = list[str](), _WARNINGS_BYTES
    for warning in warnings:
        room -= len(json.dumps(warning)) + 2
        if room < 0:
            shown.append(f"{len(warnings) - len(shown)} more warnings are left out for lack of room.")
            break
        shown.append(warning)
    return [
        ("X-Model", loaded.name),
        ("X-Model-Version", str(loaded.number)),
        ("X-Exact", json.dumps(exact)),
        ("X-Warnings", json.dumps(shown)),
    ]
