"""The one path of every prediction, whichever protocol and format it came in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import inf
from typing import Any

from bnserve.core.allowance import spend
from bnserve.core.notices import Notice, distinct, in_words
from bnserve.core.options import option, parse
from bnserve.data.blocks import Block, Rows, row_count
from bnserve.data.encoding.encoder import Data, GapRule
from bnserve.data.reading import ReadOptions, Source, read_blocks
from bnserve.errors import BnserveError, LimitError
from bnserve.inference.amounts import CheckedLevels, amount_names, limits_of, quantile_levels
from bnserve.inference.prediction import Predictions
from bnserve_service.api.forms import json_or_text, numbers, unchecked
from bnserve_service.api.replies import Headers, answer_headers
from bnserve_service.api.shared_fields import check_rows
from bnserve_service.process.request_log import request_id
from bnserve_service.process.service import Service
from bnserve_service.protocols.extras import ABOVE, QUANTILES, Extras
from bnserve_store.cache.loading import Loaded
from bnserve_store.monitoring.entries import RECORDED_LEVELS, as_asked
from bnserve_store.monitoring.log_settings import log_settings
from bnserve_store.signature import output_names

# In memory at once: posteriors, cells (one for every variable), kept cells, and the text of labels.
_MOST_AT_ONCE = (2**22, 2**25, 2**24, 2**28)
_BYTES_A_CELL = 30
_STEPS_A_CELL = 50  # to read a cell, or to write a posterior
_STEPS_A_KEPT_CELL = 5000  # each column is a few calls to Arrow, however short it is


@dataclass(frozen=True)
class Decision:
    """How posteriors are worked out, and turned into classes or numbers."""

    gaps: GapRule = option("model", "With `unknown`, every empty cell is summed out.")
    costs: Any = unchecked(
        "costs[true class][predicted class, or an action]. The answer is then the one of least expected cost."
    )
    class_prior: Any = unchecked("Each class's share of a population unlike the training rows.")
    quantiles: Any = numbers(QUANTILES)
    above: Any = numbers(ABOVE)


_USUAL = Decision()
_NO_EXTRAS = Extras()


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
    """Holds one version for the whole request, and gathers the warnings of all its blocks.

    All work, to the writing of the answer, is announced before the first row is counted. So a request that
    outgrows the event loop, and starts again in Flask, is counted once.
    """

    def __init__(
        self,
        service: Service,
        loaded: Loaded,
        decision: Decision,
        kept_columns: int = 0,
        extras: Extras = _NO_EXTRAS,
    ) -> None:
        self.loaded, self.model = loaded, loaded.net.model
        self._service, self._decision, self._extras = service, decision, extras
        if extras.reasons or extras.rarity:
            spend()
        labels, bins = self.model.labels, 0
        self._quantiles, self._above = decision.quantiles, decision.above
        if self.model.numeric_target:
            levels, self._above = quantile_levels(decision.quantiles), limits_of(decision.above)
            self._quantiles = CheckedLevels((*levels, *RECORDED_LEVELS))
            labels, bins = tuple(amount_names(levels, self._above)), len(labels)
        label_bytes, cells = sum(map(len, map(str, labels))), len(labels) + extras.cells(self.model)
        self.answer_bytes = label_bytes + _BYTES_A_CELL * cells  # about as many as a row has in JSON
        sizes = cells, len(self.model.variables), kept_columns, label_bytes
        self._row_steps = (
            (sizes[0] + sizes[1] + bins) * _STEPS_A_CELL + kept_columns * _STEPS_A_KEPT_CELL + label_bytes
        )
        self._most_rows = _most_rows(sizes)
        self._is_logged = log_settings(loaded.logging).enabled
        self.ids: list[str] | None = None  # of the rows last predicted, if they are logged
        self._notices: tuple[Notice, ...] = ()
        self._largest_error: float | None = None

    @property
    def output_names(self) -> list[str]:
        if self.model.numeric_target:
            return amount_names(quantile_levels(self._decision.quantiles), self._above)
        return output_names(self.model)

    @property
    def exact(self) -> bool:
        return self._largest_error is None

    @property
    def warnings(self) -> list[str]:
        if self._largest_error is None:
            return list(in_words(self._notices))
        figures = "means" if self.model.numeric_target else "posteriors"
        sampled = f"The {figures} are sampled, with standard errors up to {self._largest_error:.2g}."
        return [sampled, *in_words(self._notices)]

    @property
    def headers(self) -> Headers:
        return answer_headers(self.loaded, self.exact, self.warnings)

    def check_size(self, rows: int) -> None:
        """For rows that are scored and answered in one piece."""
        check_rows(rows, self._service.settings)
        if rows > self._most_rows:
            raise LimitError(
                f"This model takes {self._most_rows:,} rows at once, with the columns that are kept. "
                "Send more as a file to /predict."
            )
        spend(rows * self._row_steps)

    def blocks(self, source: Source, options: ReadOptions) -> Iterator[Block]:
        limit, step = self._service.settings.max_upload_bytes, self._most_rows
        for block in read_blocks(source, options, self.model.columns, self.model.target, max_bytes=limit):
            is_all = block.progress == 1 and len(block) <= step
            spend(len(block) * self._row_steps if is_all else inf)
            for start in range(0, len(block), step):
                yield block if len(block) <= step else _part(block, slice(start, start + step))

    def predict_all(self, rows: Rows) -> Predictions:
        self.check_size(row_count(rows))
        return self.predict(rows)

    def predict(self, rows: Data) -> Predictions:
        decision, extras = self._decision, self._extras
        found = self.loaded.net.predict(
            rows,
            gaps=decision.gaps,
            costs=decision.costs,
            class_prior=decision.class_prior,
            interval=extras.interval,
            reasons=extras.reasons,
            rarity=extras.rarity,
            quantiles=self._quantiles,
            above=self._above,
        )
        self._service.metrics.count_predictions(self.loaded, found)
        self._service.recorder.count(self.loaded, found)
        if self._is_logged:
            given = {
                name: own for name, usual in vars(_USUAL).items() if (own := getattr(decision, name)) != usual
            }
            self.ids = self._service.recorder.log(self.loaded, rows, found, given, request_id.get())
        if found.notices:
            self._notices = distinct((*self._notices, *found.notices))
        if found.standard_errors is not None:
            self._largest_error = float(found.standard_errors.max(initial=self._largest_error or 0.0))
        return found if found.amounts is None else found._replace(amounts=as_asked(found.amounts))


@lru_cache(maxsize=256)
def _most_rows(sizes: tuple[int, ...]) -> int:
    return min(most // (size or 1) for most, size in zip(_MOST_AT_ONCE, sizes, strict=True)) or 1


def _part(block: Block, span: slice) -> Block:
    rows = block.rows
    some = {name: cells[span] for name, cells in rows.items()} if isinstance(rows, Mapping) else rows[span]
    return replace(block, rows=some, first_row=block.first_row + span.start)
