"""A table as an answer, in the type that the request's `Accept` names."""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa
from flask import request

from bnserve.data.writing import write_batches
from bnserve_service.api.replies import (
    JSON,
    TABLE_FORMATS,
    Reply,
    answer_headers,
    long_reply,
    table_type,
    with_list,
)
from bnserve_service.process.service import current_service
from bnserve_service.protocols.json_rows import table_objects
from bnserve_store.cache.loading import Loaded

Caveats = Callable[[], tuple[bool, Sequence[str]]]


def table_reply(
    loaded: Loaded,
    batches: Iterable[pa.RecordBatch],
    caveats: Caveats = lambda: (True, ()),
    objects: Iterable[bytes] | None = None,
) -> Reply:
    """After the last batch, `caveats` says whether the rows are exact, and gives the warnings.

    `objects` are the same rows as JSON, where the caller has a quicker way to them.
    """
    media_type = table_type(request.headers.get("Accept"))
    if media_type == JSON:
        about, rows = {"model": loaded.name, "version": loaded.number}, objects or table_objects(batches)
        pieces = with_list(
            about, "rows", rows, lambda: dict(zip(("exact", "warnings"), caveats(), strict=True))
        )
    else:
        pieces = write_batches(batches, TABLE_FORMATS[media_type])
    reply = long_reply(pieces, media_type, current_service().settings)
    reply.headers.extend(answer_headers(loaded, *caveats()))
    return reply
