"""An answer to a request, as the three things that WSGI needs."""

import json
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

from werkzeug.wsgi import ClosingIterator

from bnserve.data.writing import MEDIA_TYPES
from bnserve.errors import LimitError
from bnserve_store.cache.loading import Loaded
from bnserve_store.records import to_json
from bnserve_store.settings import Settings, variable_of

JSON = "application/json"
CHUNK_BYTES = 2**20
TABLE_FORMATS = {media_type: name for name, media_type in MEDIA_TYPES.items()}
TABLE_OFFERS = (JSON, *TABLE_FORMATS)

_WARNINGS_BYTES = 3000  # proxies often allow only 4 kB for all the headers

Headers = list[tuple[str, str]]


@dataclass(slots=True)
class Reply:
    status: int
    headers: Headers
    body: Iterable[bytes]


def bytes_reply(
    data: bytes, media_type: str, status: int = 200, headers: Iterable[tuple[str, str]] = ()
) -> Reply:
    return Reply(status, [*_describe(media_type, len(data)), *headers], (data,))


def json_reply(value: object, status: int = 200, headers: Iterable[tuple[str, str]] = ()) -> Reply:
    return bytes_reply(to_json(value), JSON, status, headers)


def spooled(pieces: Iterable[bytes], settings: Settings) -> IO[bytes]:
    """The pieces in a temporary file, which may grow as large as an upload."""
    with ExitStack() as on_error:
        file = on_error.enter_context(SpooledTemporaryFile(CHUNK_BYTES))
        for piece in pieces:
            if file.tell() + len(piece) > settings.max_upload_bytes:
                raise LimitError(
                    f"The answer would pass the limit of {settings.max_upload_bytes:,} bytes. "
                    f"Ask for Parquet or for fewer rows, or raise {variable_of('max_upload_bytes')}."
                )
            file.write(piece)
        on_error.pop_all()
    return file


def file_reply(file: IO[bytes], media_type: str, headers: Iterable[tuple[str, str]] = ()) -> Reply:
    """Send what has been written to a file, and then close it."""
    length = file.tell()
    file.seek(0)
    chunks = ClosingIterator(iter(partial(file.read, CHUNK_BYTES), b""), file.close)
    return Reply(200, [*_describe(media_type, length), *headers], chunks)


def _describe(media_type: str, length: int) -> Headers:
    is_bare_text = media_type.startswith("text/") and "charset" not in media_type
    return [("Content-Type", media_type + "; charset=utf-8" * is_bare_text), ("Content-Length", str(length))]


def no_content() -> Reply:
    return Reply(204, [], ())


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
