"""The Python client: the HTTP API with DataFrames in and out."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bnserve.data.cells.converting import arrow_table
from bnserve.errors import warn
from bnserve_cli.api import Api
from bnserve_cli.connection import Json, NamedFile, to_json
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
    """A connection to a bnserve server.

    Args:
        url: The server's address. By default `BNSERVE_URL`, or else `http://127.0.0.1:8000`.
        api_key: By default `BNSERVE_API_KEY`.
        progress: Whether to show progress bars in a terminal or a notebook.

    In every method, `data` is a DataFrame, a path, an open binary file, a list of rows as dictionaries, or
    anything that offers an Arrow stream, such as a table of Polars or DuckDB, or an ADBC cursor.
    A `ref` is `bank` (the champion), `bank@staging` or `bank:3`. Other keyword arguments are the fields of
    the HTTP request, and a refusal raises `ApiError`. Predictions and samples have their `model`, `version`,
    `exact` and `warnings` in `attrs`.
    """

    def train(self, data: Any = None, *, name: str, target: str | None = None, **fields: Any) -> Json:
        """Train a version and wait for it. Returns the job, with `version`, `metrics` and `promotion`.

        Args:
            data: The table. Leave it out to train on `dataset=ID`, or on a list of ids.
            name: The model that gets the new version.
            target: The column to predict. A general network needs none.
            **fields: As in `submit`.
        """
        return _warned(self.wait(self.submit(data, name=name, target=target, **fields)))

    def predict(self, ref: str, data: Any, **fields: Any) -> pd.DataFrame:
        """The `class` and each `posterior_LABEL`, with the index of a DataFrame that was given.

        A numeric target gives `mean`, each `quantile_LEVEL` and each `above_LIMIT` instead.

        Args:
            ref: The version.
            data: The rows. Columns that they lack are summed out.
            **fields: `keep`, columns to carry along; `gaps="unknown"`, to sum out every empty cell; `costs`,
                as `{true: {predicted: cost}}`; `class_prior`, as `{class: share}`; and the reading options.
                `interval=0.9`, `reasons=3` and `rarity=True` each add columns. A number takes `quantiles`
                and `above`, and not `costs`, `class_prior` or `interval`.
        """
        frame = _row_for_row(partial(self.write_predictions, ref, **fields), data)
        warn(frame.attrs["warnings"])
        return frame

    def impute(self, ref: str, data: Any, **read_options: Any) -> pd.DataFrame:
        """The table with its gaps filled, and each `probability_NAME`. A DataFrame keeps its index."""
        frame = _row_for_row(partial(self.write_imputed, ref, **read_options), data)
        warn(frame.attrs["warnings"])
        return frame

    def predict_file(self, ref: str, data: Any, output: str | os.PathLike[str], **fields: Any) -> Json:
        """As `predict`, but streamed into `output`, which appears whole or not at all.

        Its suffix tells the format: .csv, .parquet, .arrow or .json.
        """
        path = Path(output).expanduser()
        check_distinct(data, path)
        if isinstance(data, list):  # only the answer to a file has its warnings in the headers
            data = io.BytesIO(to_json(data))
        with whole_file(path) as file:
            return _warned(self.write_predictions(ref, data, file, by_suffix(path, TABLE_TYPES), **fields))

    def sample(self, ref: str, rows: int = 100, evidence: Any = None, **fields: Any) -> pd.DataFrame:
        """Draw rows from a model.

        Args:
            ref: The version.
            rows: How many to draw.
            evidence: States that every row is to have, as in `query`.
            **fields: `seed`, for the same rows each time; `numbers=True`, for numbers and not bins;
                `likelihoods` and `do`.
        """
        answer = io.BytesIO()
        about = self.write_sample(ref, answer, ARROW, rows=rows, evidence=evidence, **fields)
        return _frame(answer, _warned(about))

    def held_out(self, ref: str) -> pd.DataFrame:
        """The predictions that a version's metrics come from, each with its `row`, `fold` and `truth`."""
        answer = io.BytesIO()
        return _frame(answer, self.write_held_out(ref, answer, ARROW))

    def query_table(
        self, ref: str, cases: pd.DataFrame, targets: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Posteriors for many cases: a row for each, and a column for each (node, state).

        Args:
            ref: The version.
            cases: A row of evidence for each case. Its empty cells are unobserved.
            targets: The nodes to answer for. By default, all.
        """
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
        """A node's probabilities, with a row for each combination of its parents' states.

        `member` picks one of the model's networks, from 0, if it has several.
        """
        table = self._ask("GET", "models", ref, "table", node=node, member=member)
        given = [row["given"] for row in table["rows"]]
        index = pd.MultiIndex.from_tuples(given, names=table["parents"]) if table["parents"] else None
        return pd.DataFrame([row["probabilities"] for row in table["rows"]], index, table["states"])

    def export(
        self, ref: str, output: str | os.PathLike[str], format: str | None = None, member: int | None = None
    ) -> Json:
        """Write a network file, which appears whole or not at all.

        Args:
            ref: The version.
            output: The file's path.
            format: bif, xmlbif, xdsl, net, dot, json, yaml or short-json. By default the suffix tells.
            member: One of the model's networks, from 0, if it has several.
        """
        path = Path(output).expanduser()
        with whole_file(path) as file:
            return _warned(self.write_network(ref, file, format or by_suffix(path, NETWORK_FORMATS), member))

    def predictions(self, name: str, **filters: Any) -> pd.DataFrame:
        """A model's logged predictions, oldest first: all, or by `since`, `until`, `version` or `id`."""
        answer = io.BytesIO()
        return _frame(answer, self.write_log(name, answer, ARROW, **filters))

    def replay(self, ref: str, **span: Any) -> Json:
        """As `submit_replay`, and wait. Returns the job, whose `replay` has the result."""
        return _warned(self.wait(self.submit_replay(ref, **span)))

    def models(self) -> pd.DataFrame:
        """Each model, with its champion's version and metrics."""
        rows = [_version_row(model["champion"]) | {"name": model["name"]} for model in self.items("models")]
        return _listing(rows, ["name", *_VERSION_COLUMNS])

    def versions(self, name: str) -> pd.DataFrame:
        """A model's versions with their aliases and metrics, newest first."""
        return _listing(
            [_version_row(one) for one in self.items("models", name, "versions")], _VERSION_COLUMNS
        )

    def aliases(self, name: str) -> dict[str, int]:
        """The version that each of a model's aliases points at."""
        return {one["alias"]: one["version"] for one in self.items("models", name, "aliases")}

    def alias_history(self, name: str) -> pd.DataFrame:
        """Each move of an alias with its time and reason, newest first."""
        return _listing(self.items("models", name, "alias-history"), ["alias", "version", "previous"])

    def jobs(
        self, model: str | None = None, status: str | None = None, limit: int | None = None
    ) -> pd.DataFrame:
        """Jobs, newest first: all, or up to `limit` of them, of one `model` or with one `status`."""
        return _listing(
            self.items("jobs", model=model, status=status, limit=limit), ["id", "model", "status"]
        )

    def datasets(self) -> pd.DataFrame:
        """The datasets, newest first. `dataset` describes one's columns."""
        listing = _listing(self.items("datasets"), ["id", "filename", "rows"])
        return listing.drop(columns=["columns", "warnings"], errors="ignore")

    def learners(self) -> pd.DataFrame:
        """The learners, each with a summary and a JSON Schema for its options."""
        return _listing(self.items("learners"), ["name", "summary"])

    @contextmanager
    def _as_file(self, data: Any) -> Iterator[NamedFile]:
        table = _from_frame(data) if isinstance(data, pd.DataFrame) else arrow_table(data)
        if table is None:
            with super()._as_file(data) as file:
                yield file
            return
        content = io.BytesIO()
        with pa.ipc.new_stream(content, table.schema) as writer:
            writer.write_table(table)
        yield NamedFile("DataFrame", content)


def _from_frame(frame: pd.DataFrame) -> pa.Table:
    return pa.table([_array(cells) for _, cells in frame.items()], [str(name) for name in frame.columns])


def _array(cells: pd.Series) -> pa.Array:
    """Intervals, periods and mixed types go as text. To a model, 1 and "1" are one state."""
    values = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    if not isinstance(values.dtype, pd.IntervalDtype | pd.PeriodDtype):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells, from_pandas=True)
    else:  # as categories, they keep their order
        cells = cells if cells.dtype == "category" else cells.astype("category").cat.as_ordered()
    return pa.array(cells.map(str, na_action="ignore"), from_pandas=True)


def _row_for_row(write: Callable[[Any, io.BytesIO, str], Json], data: Any) -> pd.DataFrame:
    index = data.index if isinstance(data, pd.DataFrame) else None
    if index is not None and data.empty:  # a file needs a row and a column
        data = [{} for _ in index]
    answer = io.BytesIO()
    frame = _frame(answer, write(data, answer, ARROW))
    return frame if index is None else frame.set_axis(index)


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
