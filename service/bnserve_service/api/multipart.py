"""A multipart form: some fields, and at most one file."""

from collections.abc import Callable
from tempfile import SpooledTemporaryFile
from typing import IO, Any, cast

from werkzeug.exceptions import BadRequest, RequestEntityTooLarge
from werkzeug.formparser import MultiPartParser

from bnserve.errors import BnserveError, LimitError, quote
from bnserve_service.api.body import Body
from bnserve_service.api.forms import from_text
from bnserve_service.api.replies import CHUNK_BYTES

MULTIPART = "multipart/form-data"

_MOST_PARTS = 1000
_LONGEST_FIELD = 2**22


def form_fields(
    kind: type, body: Body, boundary: str, cleanups: list[Callable[[], object]]
) -> dict[str, Any]:
    """A large file goes to disk, and stays there until the `cleanups` are run."""

    def spool(*_: object, **__: object) -> IO[bytes]:
        file = SpooledTemporaryFile(CHUNK_BYTES // 16)  # noqa: SIM115
        cleanups.append(file.close)
        return file

    parser = MultiPartParser(spool, _LONGEST_FIELD, buffer_size=CHUNK_BYTES, max_form_parts=_MOST_PARTS)
    try:
        form, files = parser.parse(cast(IO[bytes], body), boundary.encode(), None)
    except BnserveError:
        raise
    except RequestEntityTooLarge:
        raise LimitError(
            f"A form has at most {_MOST_PARTS:,} fields of {_LONGEST_FIELD:,} bytes, and a file."
        ) from None
    except ValueError:
        raise BadRequest("The multipart body is malformed or incomplete.") from None
    if strays := files.keys() - {"file"}:
        raise BnserveError(f"The file's field must be named 'file', not {quote(min(strays, key=str))}.")
    if len(files.getlist("file")) > 1:
        raise BnserveError("Send one file at a time.")
    return {**from_text(kind, form), **files.to_dict()}
