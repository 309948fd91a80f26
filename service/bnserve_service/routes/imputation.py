"""The route that fills the gaps of a table."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from bnserve.core.notices import Notice, distinct, in_words
from bnserve.data.blocks import Block, Records, columns_of
from bnserve.data.encoding.filling import as_array
from bnserve.errors import BnserveError, quote_all
from bnserve.inference.questions.imputation import Imputer
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.openapi import ModelAnswer, extended
from bnserve_service.api.replies import TABLE_FORMATS, Reply
from bnserve_service.api.shared_fields import TableFields
from bnserve_service.process.service import current_service
from bnserve_service.protocols.scoring import Decision, Scoring
from bnserve_service.protocols.tables import table_reply

resource = Resource("imputation", "A table with its gaps filled.", work="file")

_FILLED = extended("Filled", ModelAnswer, rows=list[dict[str, Any]])


@resource.view(
    "POST /v1/models/<ref>/impute",
    "predict",
    example={"rows": [{}]},
    gives=_FILLED,
    gives_files=TABLE_FORMATS,
)
def impute(asked: TableFields, ref: str) -> Reply:
    """The table with its gaps filled, and the probability of each filled value

    A gap gets its likeliest state, or its median number, given the rest of its row. `probability_NAME` is
    empty where a cell was not filled. The answer is in the type that `Accept` names.
    """
    service = current_service()
    asked.check_source(service.settings)
    loaded = service.store.cache.get(ref)
    reading, filling = Scoring(service, loaded, Decision()), _Filling(loaded.net.imputer)
    if asked.file is not None or asked.read_options:
        batches: Iterable[pa.RecordBatch] = map(filling.batch, reading.blocks(asked.upload().stream, asked))
    else:
        reading.check_size(len(asked.rows))
        batches = [filling.batch(list(asked.rows))]
    return table_reply(loaded, batches, lambda: (filling.exact, in_words(filling.notices)))


class _Filling:
    """Gives each block of a table the columns of the first, and gathers the warnings of them all."""

    def __init__(self, imputer: Imputer) -> None:
        self._imputer, self._names = imputer, list[str]()
        self.exact, self.notices = True, tuple[Notice, ...]()

    def batch(self, rows: Block | Records) -> pa.RecordBatch:
        found = self._imputer.impute(rows)
        self.exact, self.notices = self.exact and found.exact, distinct((*self.notices, *found.notices))
        if isinstance(rows, Block):
            names = dict.fromkeys([*self._names, *columns_of(rows.rows)])
            given = {name: found.filled.get(name) or rows.column(name) for name in names}
        else:
            given = {name: as_array(cells) for name, cells in columns_of(rows).items()}
        columns = given | found.filled
        if self._names and (late := columns.keys() - set(self._names)):
            raise BnserveError(
                f"The key {quote_all(sorted(late))} first appears far into the file. Give it in the first "
                "row too, with null if it has no value."
            )
        self._names = list(columns)
        added = {name: pa.array(values, from_pandas=True) for name, values in found.beside(columns).items()}
        return pa.RecordBatch.from_pydict(columns | added)
