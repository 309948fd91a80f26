"""The one path of every prediction, whichever protocol and format it came in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bnserve.core.notices import Notice, distinct, in_words
from bnserve.core.options import option, parse
from bnserve.data.blocks import Block, Rows, row_count
from bnserve.data.encoding.encoder import Data, GapRule
from bnserve.data.reading import ReadOptions, Source, read_blocks
from bnserve.errors import BnserveError, LimitError
from bnserve.inference.prediction import Predictions
from bnserve_service.api.call import Call
from bnserve_service.api.forms import json_or_text, unchecked
from bnserve_service.api.replies import Headers, answer_headers
from bnserve_store.cache.loading import Loaded

# In memory at once. A row takes a cell for every variable of the model, however few values it has.
_MOST_POSTERIORS = 2**22
_MOST_CELLS = 2**25


@dataclass(frozen=True)
class Decision:
    """How posteriors are worked out, and turned into classes."""

    gaps: GapRule = option("model", "With `unknown`, every empty cell is summed out.")
    costs: Any = unchecked(
        "costs[true class][predicted class]. The class is then the one of least expected cost.", type="object"
    )
    class_prior: Any = unchecked(
        "Each class's share of a population unlike the training rows.", type="object"
    )


_USUAL = Decision()


def decision_in(parameters: Any) -> Decision:
    """From a standard protocol's parameters. They may hold an object as JSON text; others are ignored."""
    if not isinstance(parameters, dict | None):
        raise BnserveError("The parameters must be an object.")
    given = {
        name: json_or_text(value) if isinstance(value, str) else value
        for name, value in (parameters or {}).items()
        if name in vars(_USUAL)
    }
    return parse(Decision, given, "parameter") if given else _USUAL


class Scoring:
    """Holds one version for the whole request, and gathers the warnings of all its blocks."""

    __slots__ = ("_call", "_decision", "_largest_error", "_notices", "loaded", "model")

    def __init__(self, call: Call, loaded: Loaded, decision: Decision) -> None:
        self.loaded, self.model = loaded, loaded.net.model
        self._call, self._decision = call, decision
        self._notices: tuple[Notice, ...] = ()
        self._largest_error: float | None = None

    @property
    def exact(self) -> bool:
        return self._largest_error is None

    @property
    def warnings(self) -> list[str]:
        if self._largest_error is None:
            return list(in_words(self._notices))
        return [
            f"The posteriors are sampled, with standard errors up to {self._largest_error:.2g}.",
            *in_words(self._notices),
        ]

    @property
    def headers(self) -> Headers:
        return answer_headers(self.loaded, self.exact, self.warnings)

    def check_size(self, rows: int) -> None:
        """For rows that are scored and answered in one piece."""
        self._call.check_rows(rows)
        if rows > self._most_rows:
            raise LimitError(
                f"This model takes {self._most_rows:,} rows at once. Send more as a file to /predict."
            )

    def blocks(self, source: Source, options: ReadOptions) -> Iterator[Block]:
        limit, step = self._call.service.settings.max_upload_bytes, self._most_rows
        for block in read_blocks(source, options, self.model.columns, self.model.target, max_bytes=limit):
            for start in range(0, len(block), step):
                yield _part(block, slice(start, start + step))

    def predict_all(self, rows: Rows) -> Predictions:
        self.check_size(row_count(rows))
        return self.predict(rows)

    def predict(self, rows: Data) -> Predictions:
        decision = self._decision
        found = self.loaded.net.predict(
            rows, gaps=decision.gaps, costs=decision.costs, class_prior=decision.class_prior
        )
        self._call.service.metrics.count_predictions(self.loaded, found)
        if found.notices:
            self._notices = distinct((*self._notices, *found.notices))
        if found.standard_errors is not None:
            self._largest_error = float(found.standard_errors.max(initial=self._largest_error or 0.0))
        return found

    @property
    def _most_rows(self) -> int:
        return min(
            _MOST_POSTERIORS // (len(self.model.labels) or 1), _MOST_CELLS // len(self.model.variables)
        )


def _part(block: Block, span: slice) -> Block:
    rows = block.rows
    some = {name: cells[span] for name, cells in rows.items()} if isinstance(rows, Mapping) else rows[span]
    return replace(block, rows=some, first_row=block.first_row + span.start)
