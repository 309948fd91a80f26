"""The Python client: the HTTP API with DataFrames in and out."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bnserve.errors import warn
from bnserve_cli.api import Api
from bnserve_cli.connection import File, Json, to_json
from bnserve_cli.output_files import (
    ARROW,
    NETWORK_FORMATS,
    TABLE_TYPES,
    by_suffix,
    check_distinct,
    whole_file,
)

_VERSION_COLUMNS = ["version", "aliases", "learner", "target", "created_at"]


class Client(Api):
    """`data` is a DataFrame, a path, an open binary file, or a list of rows as dictionaries.

    Keyword arguments are the fields of the HTTP request, and a refusal raises `ApiError`. Predictions and
    samples have their `model`, `version`, `exact` and `warnings` in `attrs`.
    """

    def train(self, data: Any = None, *, name: str, target: str | None = None, **fields: Any) -> Json:
        """Train a version, on `data` or on `dataset=ID`, and wait for it. Returns the finished job."""
        return _warned(self.wait(self.submit(data, name=name, target=target, **fields)))

    def predict(self, ref: str, data: Any, **fields: Any) -> pd.DataFrame:
        """The `class` and each `posterior_LABEL`, with the index of a DataFrame that was given."""
        is_frame, answer = isinstance(data, pd.DataFrame), io.BytesIO()
        if is_frame and data.empty:  # a file needs a row and a column
            data, index = [{} for _ in data.index], data.index
        else:
            index = data.index if is_frame else None
        frame = _frame(answer, _warned(self.write_predictions(ref, data, answer, ARROW, **fields)))
        return frame if index is None else frame.set_axis(index)

    def predict_file(self, ref: str, data: Any, output: str | os.PathLike[str], **fields: Any) -> Json:
        """Stream the predictions into a .csv, .parquet, .arrow or .json file."""
        path = Path(output).expanduser()
        check_distinct(data, path)
        if isinstance(data, list):  # only the answer to a file has its warnings in the headers
            data = io.BytesIO(to_json(data))
        with whole_file(path) as file:
            return _warned(self.write_predictions(ref, data, file, by_suffix(path, TABLE_TYPES), **fields))

    def sample(self, ref: str, rows: int = 100, evidence: Any = None, **fields: Any) -> pd.DataFrame:
        answer = io.BytesIO()
        return _frame(
            answer, _warned(self.write_sample(ref, answer, ARROW, rows=rows, evidence=evidence, **fields))
        )

    def query_table(
        self, ref: str, cases: pd.DataFrame, targets: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Each row is a case, whose empty cells are unobserved. The answer's columns are (node, state)."""
        batch = [{"evidence": row.dropna()} for _, row in cases.astype(object).iterrows()]
        about = _warned(self.query(ref, cases=batch, targets=targets))
        rows = [
            {
                (node, state): p
                for node, posterior in answer["posteriors"].items()
                for state, p in posterior.items()
            }
            for answer in about.pop("answers")
        ]
        frame = pd.DataFrame(rows, cases.index)
        frame.columns = pd.MultiIndex.from_tuples(rows[0] if rows else [], names=["node", "state"])
        frame.attrs = dict(about.items())
        return frame

    def table(self, ref: str, node: str, member: int | None = None) -> pd.DataFrame:
        """A node's probabilities, with a row for each combination of its parents' states."""
        table = self._ask("GET", "models", ref, "table", node=node, member=member)
        given = [row["given"] for row in table["rows"]]
        index = pd.MultiIndex.from_tuples(given, names=table["parents"]) if table["parents"] else None
        return pd.DataFrame([row["probabilities"] for row in table["rows"]], index, table["states"])

    def export(
        self, ref: str, output: str | os.PathLike[str], format: str | None = None, member: int | None = None
    ) -> Json:
        """Write a network file. By default its format is told from its suffix."""
        path = Path(output).expanduser()
        with whole_file(path) as file:
            return _warned(self.write_network(ref, file, format or by_suffix(path, NETWORK_FORMATS), member))

    def models(self) -> pd.DataFrame:
        """Each model, with its champion's version and metrics."""
        rows = [_version_row(model["champion"]) | {"name": model["name"]} for model in self.items("models")]
        return _listing(rows, ["name", *_VERSION_COLUMNS])

    def versions(self, name: str) -> pd.DataFrame:
        return _listing(
            [_version_row(one) for one in self.items("models", name, "versions")], _VERSION_COLUMNS
        )

    def aliases(self, name: str) -> dict[str, int]:
        return {one["alias"]: one["version"] for one in self.items("models", name, "aliases")}

    def alias_history(self, name: str) -> pd.DataFrame:
        return _listing(self.items("models", name, "alias-history"), ["alias", "version", "previous"])

    def jobs(
        self, model: str | None = None, status: str | None = None, limit: int | None = None
    ) -> pd.DataFrame:
        return _listing(
            self.items("jobs", model=model, status=status, limit=limit), ["id", "model", "status"]
        )

    def datasets(self) -> pd.DataFrame:
        return _listing(self.items("datasets"), ["id", "filename", "rows"]).drop(
            columns=["columns", "warnings"], errors="ignore"
        )

    def learners(self) -> pd.DataFrame:
        return _listing(self.items("learners"), ["name", "summary"])

    @contextmanager
    def _as_file(self, data: Any) -> Iterator[File]:
        if not isinstance(data, pd.DataFrame):
            with super()._as_file(data) as file:
                yield file
            return
        table = pa.table([_array(cells) for _, cells in data.items()], [str(name) for name in data.columns])
        content = io.BytesIO()
        with pa.ipc.new_stream(content, table.schema) as writer:
            writer.write_table(table)
        yield File("DataFrame", content)


def _array(cells: pd.Series) -> pa.Array:
    """Intervals, periods and mixed types go as text. To a model, 1 and "1" are one state."""
    values = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    if not isinstance(values.dtype, pd.IntervalDtype | pd.PeriodDtype):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells, from_pandas=True)
    return pa.array(cells.map(str, na_action="ignore"), from_pandas=True)


def _frame(arrow: io.BytesIO, about: Json) -> pd.DataFrame:
    frame: pd.DataFrame = pa.ipc.open_stream(arrow.getbuffer()).read_pandas()
    frame.attrs = dict(about.items())
    return frame


def _warned(answer: Json) -> Json:
    warn(answer["warnings"], depth=2)
    return answer


def _version_row(version: Json | None) -> Json:
    if version is None:
        return {}
    facts = {name: version[name] for name in _VERSION_COLUMNS}
    return {**facts, **version["metrics"], "mlflow_url": version["mlflow_url"]}


def _listing(rows: list[Json], first: list[str]) -> pd.DataFrame:
    """The `first` columns are there even if the list is empty."""
    frame = pd.DataFrame(rows)
    return frame.reindex(columns=list(dict.fromkeys([*first, *frame.columns])))
