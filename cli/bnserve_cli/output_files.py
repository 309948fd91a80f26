"""Output files that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

from bnserve.errors import BnserveError, quote

_Choice = TypeVar("_Choice")

JSON = "application/json"
CSV = "text/csv"
ARROW = "application/vnd.apache.arrow.stream"
TABLE_TYPES = {
    "": CSV,
    ".csv": CSV,
    ".json": JSON,
    ".parquet": "application/vnd.apache.parquet",
    ".arrow": "application/vnd.apache.arrow.file",
    ".feather": "application/vnd.apache.arrow.file",
}
NETWORK_FORMATS = {
    ".bif": "bif",
    ".xml": "xmlbif",
    ".bifxml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".xdsl": "xdsl",
    ".net": "net",
    ".dot": "dot",
    ".gv": "dot",
    ".json": "json",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".short.json": "short-json",
}


def by_suffix(path: Path, choices: Mapping[str, _Choice]) -> _Choice:
    if (last_two := "".join(path.suffixes[-2:]).lower()) in choices:
        return choices[last_two]
    if path.suffix.lower() not in choices:
        suffixes = ", ".join(map(quote, filter(None, choices)))
        raise BnserveError(f"The format of {quote(path.name)} cannot be told. End its name with {suffixes}.")
    return choices[path.suffix.lower()]


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the path's place once the block has ended without an error."""
    if path.exists() and not path.is_file():  # a device or a pipe
        with path.open("wb") as file:
            yield file
        return
    final = path.resolve()
    if not os.access(final if final.exists() else final.parent, os.W_OK):
        raise BnserveError(f"Cannot write {quote(str(path))}: it is read-only, or its folder does not exist.")
    partial = final.with_name(f".{final.name[:100]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as file:
            if final.exists():
                shutil.copymode(final, partial)
            yield file
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def check_distinct(source: object, output: Path | None) -> None:
    if not (isinstance(source, str | os.PathLike) and output is not None and output.is_file()):
        return
    if output.samefile(Path(source).expanduser()):
        raise BnserveError(
            f"The output would overwrite the input, {quote(str(source))}. Choose another name."
        )
