"""Fields that several kinds of request share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import orjson

from bnserve.core.options import option
from bnserve.data.files.uniform_rows import UniformRows
from bnserve.data.reading import ReadOptions
from bnserve.errors import BnserveError, LimitError, quote_all
from bnserve_service.api.forms import AS_A_FILE, file_field, objects
from bnserve_store.mlflow.datasets import Upload, given_options
from bnserve_store.monitoring.periods import Span
from bnserve_store.records import PAGE_SIZE, Page, page_of, page_span
from bnserve_store.settings import Settings

EXAMPLE_TABLE = {"rows": [{"temperature": 36 + at / 4, "ill": "yes" if at > 5 else "no"} for at in range(12)]}


@dataclass(frozen=True)
class Paging:
    limit: int = option(PAGE_SIZE, "The most items on a page.", at_least=1, at_most=1000)
    page: str | None = option(None, "The `next_page` of the page before.")

    def cut_from(self, items: Sequence[Any]) -> Page[Any]:
        span = page_span(self.limit, self.page)
        return page_of(items[span.start : span.stop], span, len(items))


@dataclass(frozen=True)
class SpanFields:
    since: str | None = option(
        None, "From this time: `2027-01-31`, `2027-01-31T08:00:00Z`, `12h` or `30d` ago."
    )
    until: str | None = option(None, "Up to this time.")

    @property
    def span(self) -> Span:
        return Span.of(self.since, self.until)


@dataclass(frozen=True)
class TableFields(ReadOptions):
    """A table that comes with the request, and how to read it."""

    rows: Any = objects("The rows, as objects. An absent key is unobserved, and null is an empty cell.")
    file: Any = file_field("CSV, TSV, Excel, ARFF, Parquet, Arrow, JSON or JSON Lines; it may be gzipped.")

    @property
    def read_options(self) -> Mapping[str, Any]:
        return given_options(self)

    def check_source(self, settings: Settings, dataset: object = NotImplemented) -> None:
        """There must be one table. `dataset` is the field for a stored one, if the request has that field."""
        ways = {"rows": self.rows, "file": self.file}
        if dataset is not NotImplemented:
            ways["dataset"] = dataset or None
        given = [name for name, value in ways.items() if value is not None]
        if len(given) != 1:
            found = f"It has {quote_all(given)}" if given else "It has no data, or an empty body"
            raise BnserveError(f"The request needs exactly one of {quote_all(ways)}. {found}.")
        if given == ["dataset"] and self.read_options:
            raise BnserveError(
                f"A stored dataset is read as it was uploaded. Give {quote_all(self.read_options)} then."
            )
        if self.missing_values and any(isinstance(word, list | dict) for word in self.missing_values):
            raise BnserveError("'missing_values' takes words and numbers.")
        if given == ["rows"]:
            if not isinstance(self.rows, (list, UniformRows)):
                raise BnserveError("'rows' must be a list of objects.")
            check_rows(len(self.rows), settings)

    def upload(self) -> Upload:
        if self.file is not None:
            return Upload(self.file.stream, self.read_options, self.file.filename or None)
        try:
            return Upload(BytesIO(orjson.dumps(list(self.rows))), self.read_options)
        except orjson.JSONEncodeError:
            raise BnserveError("A cell must be text, a number, true, false or null.") from None


def check_rows(count: int, settings: Settings) -> None:
    if count > (limit := settings.max_rows):
        raise LimitError(f"The request has {count:,} rows; the limit is {limit:,}. {AS_A_FILE}")
