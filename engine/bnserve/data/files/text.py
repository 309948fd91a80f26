"""A file's text as UTF-8, in chunks or in whole lines."""

import codecs
from collections.abc import Iterator, Sequence

import charset_normalizer

from bnserve.core.notices import Notice
from bnserve.data.files.streams import CHUNK_BYTES, Content
from bnserve.data.limits import MAX_ROW_BYTES, MIB
from bnserve.errors import BnserveError, LimitError, quote

_SAMPLE_BYTES = 16_384
# Told apart by content alone, other code pages are too often mistaken.
_WESTERN = ("cp1252", "latin_1")


def encoding_of(data: bytes, code_pages: Sequence[str] = _WESTERN) -> str:
    """The encoding that a byte-order mark names, or else UTF-8, or else a code page that fits."""
    # With no samples to weigh, the library takes the first that decodes: its weights misjudge sparse accents.
    # Only the byte order of UTF-16 without a mark has to be weighed.
    choices, sample = (["utf_16_le", "utf_16_be"], 512) if _is_wide(data) else (["utf_8", *code_pages], 0)
    match = charset_normalizer.from_bytes(
        data,
        1,
        sample,
        threshold=100,
        cp_isolation=["utf_16", "utf_32", *choices],
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise BnserveError("The file is not text in a known encoding. Save it as UTF-8.")
    return match.encoding


def text_chunks(content: Content, encoding: str | None, warnings: list[Notice]) -> Iterator[bytes]:
    """The text as UTF-8, with no byte-order mark, and with every line end as a line feed."""
    decoder, held, first = None, b"", True
    while True:
        chunk = content.read(CHUNK_BYTES)
        final = not chunk
        # Until the first byte that is not ASCII, the encoding cannot be told and does not matter.
        if encoding is None and (not chunk.isascii() or (first and _is_wide(chunk))):
            chunk += content.read(_SAMPLE_BYTES)
            encoding = encoding_of(_whole_characters(chunk))
            if encoding in _WESTERN:
                warnings.append(
                    Notice(
                        "latin_1",
                        "The file is not Unicode, and is read as Latin-1. "
                        "If letters look wrong, give `encoding`.",
                    )
                )
        if encoding is not None:
            decoder = decoder or _decoder(encoding)
            chunk = _recoded(chunk, decoder, encoding, final)
        chunk = held + (chunk.removeprefix(codecs.BOM_UTF8) if first else chunk)
        held, first = b"", False
        if b"\r" in chunk:
            if chunk.endswith(b"\r") and not final:
                chunk, held = chunk[:-1], b"\r"
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if chunk:
            yield chunk
        if final:
            return


def whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same text, cut after line feeds. The last line gets one if it has none."""
    held = b""
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if end:
            yield held + memoryview(chunk)[:end]
            held = b""
        held += chunk[end:]
        check_row_size(len(held))
    if held:
        yield held + b"\n"


def check_row_size(size: int) -> None:
    if size > MAX_ROW_BYTES:
        raise LimitError(f"A row of the file is longer than the limit of {MAX_ROW_BYTES // MIB} MiB.")


def _is_wide(data: bytes) -> bool:
    return 5 * data.count(0, 0, 1000) > min(len(data), 1000)


def _whole_characters(chunk: bytes) -> bytes:
    """A full chunk may end inside a character. In UTF-8, UTF-16 and UTF-32 it can be cut after ASCII."""
    ends = range(len(chunk) - len(chunk) % 4, CHUNK_BYTES, -4)
    return chunk[: next((end for end in ends if chunk[end - 2 : end].isascii()), len(chunk))]


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "a".encode(encoding)  # This refuses codecs that are not text encodings, such as zlib.
        return codecs.getincrementaldecoder(encoding)()
    except (LookupError, ValueError):
        raise BnserveError(f"There is no `encoding` called {quote(encoding)}.") from None


def _recoded(chunk: bytes, decoder: codecs.IncrementalDecoder, encoding: str, final: bool) -> bytes:
    try:
        return decoder.decode(chunk, final).encode()
    except UnicodeError as error:
        start = getattr(error, "start", 0)
        near = getattr(error, "object", b"")[max(start - 20, 0) : start + 10]
        raise BnserveError(
            f"The file is not valid {encoding} near {quote(near)}. Give its `encoding`, or save it as UTF-8."
        ) from None
