"""The HTTP API as methods, with plain values and files. `Client` adds DataFrames."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Self

from bnserve.errors import BnserveError, quote
from bnserve_cli.connection import AnyText, ApiError, ApiRequest, Connection, Json, NamedFile, to_json
from bnserve_cli.output_files import JSON
from bnserve_cli.progress import progress_bar

_ENDINGS = ("succeeded", "failed", "cancelled")
_OUTAGE_SECONDS = 120
_OUTAGE_STATUSES = (None, 502, 503, 504, 507)
_LARGEST_PAGE = 1000


class Api:
    """A method for each route. `Client` describes the arguments.

    It imports no pandas, so the commands that use it start quickly.
    """

    def __init__(self, url: str | None = None, api_key: str | None = None, *, progress: bool = True) -> None:
        self._connection = Connection(url, api_key, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. Leaving a `with` block does the same."""
        self._connection.close()

    def health(self) -> Json:
        """Whether the server reaches Redis and MLflow, and how many models it has loaded."""
        return self._connection.ask(ApiRequest("GET", ("readyz",), {}))

    def upload(self, data: Any, **read_options: Any) -> Json:
        """Keep a table as a dataset. The answer has its `id`, and tells how each column reads.

        Args:
            data: The table.
            **read_options: How to read a file, such as `separator`, `sheet` or `missing_values`.
        """
        with self._with_table(("datasets",), data, read_options, "Reading") as request:
            return self._connection.ask(request)

    def dataset(self, id: str) -> Json:
        """A dataset's rows, columns and warnings, as `upload` gave them."""
        return self._ask("GET", "datasets", id)

    def delete_dataset(self, id: str) -> None:
        """Delete a dataset and its file, unless an unfinished job needs it."""
        self._ask("DELETE", "datasets", id)

    def submit(
        self, data: Any = None, *, name: str, idempotency_key: str | None = None, **fields: Any
    ) -> Json:
        """Queue a training job, and return it at once.

        Args:
            data: The table. Leave it out to train on `dataset=ID`, or on a list of ids.
            name: The model that gets the new version.
            idempotency_key: A repeat with the same key gives the first job, so a retry is safe.
            **fields: The rest of the request, such as `target`, `learner`, `options`, `columns`,
                `evaluation`, `promote`, `allow_changes` and the reading options.
        """
        with self._with_table(("train",), data, {"name": name, **fields}, "Storing") as request:
            return self._connection.ask(replace(request, idempotency_key=idempotency_key))

    def wait(self, job: str | Json, timeout: float | None = None) -> Json:
        """Follow a job until it ends, also through a restart of the server, and return it.

        Args:
            job: The job, or its id.
            timeout: The most seconds to wait. By default there is no limit.

        Raises:
            ApiError: The job failed or was cancelled, or the server stayed away for two minutes.
            TimeoutError: The time is up. The job goes on.
        """
        job_id = job if isinstance(job, str) else job["id"]
        started = answered = time.monotonic()
        with progress_bar(self._connection.progress) as bar:
            while timeout is None or time.monotonic() - started <= timeout:
                try:
                    state, answered = self.job(job_id), time.monotonic()
                except ApiError as error:
                    if error.status not in _OUTAGE_STATUSES or time.monotonic() - answered > _OUTAGE_SECONDS:
                        raise
                    bar.show("Waiting for the server")
                else:
                    if state["status"] in _ENDINGS:
                        return _succeeded(state)
                    bar.show(state["stage"].capitalize(), state["progress"] or None)
                # Short jobs are asked about often, and long ones once a second.
                time.sleep(min(0.02 + (time.monotonic() - started) / 20, 1))
        raise TimeoutError(f"The job {job_id} has not ended after {timeout} seconds. It goes on.")

    def job(self, id: str) -> Json:
        """A job's `status`, `stage` and `progress`, and its results once it has succeeded."""
        return self._ask("GET", "jobs", id)

    def cancel(self, id: str) -> Json:
        """Cancel a job, unless it has ended or is registering its version. Returns the job."""
        return self._ask("POST", "jobs", id, "cancel")

    def delete_job(self, id: str) -> None:
        """Forget a job that has ended. Its version stays."""
        self._ask("DELETE", "jobs", id)

    def model(self, ref: str) -> Json:
        """A version's metrics, nodes, bins and arcs."""
        return self._ask("GET", "models", ref)

    def training(self, ref: str) -> Json:
        """The options, per-class metrics, leaderboard and warnings of a version's training."""
        return self._ask("GET", "models", ref, "training")

    def layout(self, ref: str, sizes: Mapping[str, tuple[float, float]]) -> Json:
        """Where to draw some nodes, given each one's width and height, and the arcs between them."""
        nodes = {name: {"width": width, "height": height} for name, (width, height) in sizes.items()}
        return self._ask("POST", "models", ref, "layout", nodes=nodes)

    def delete_model(self, name: str) -> None:
        """Delete a model with all its versions and files."""
        self._ask("DELETE", "models", name)

    def delete_version(self, name: str, version: int) -> None:
        """Delete a version, unless it has an alias."""
        self._ask("DELETE", "models", name, "versions", version)

    def promote(
        self,
        name: str,
        version: int,
        alias: str = "champion",
        allow_changes: bool = False,
        reason: str | None = None,
    ) -> Json:
        """Point an alias at a version. To roll back, promote the older one.

        Args:
            name: The model.
            version: The version's number.
            alias: The alias to move. `champion` is the one that a bare name means.
            allow_changes: Accept a version with another target, other classes or inputs, or without the
                costs or sensitivity that callers now get. Otherwise such a one is refused.
            reason: Why, for the alias's history.
        """
        fields = {"version": version, "allow_changes": allow_changes or None, "reason": reason}
        return self._ask("PUT", "models", name, "aliases", alias, **fields)

    def delete_alias(self, name: str, alias: str) -> None:
        """Remove an alias. Its version stays."""
        self._ask("DELETE", "models", name, "aliases", alias)

    def import_network(
        self, name: str, file: Any, target: str | None = None, idempotency_key: str | None = None
    ) -> Json:
        """Register a network file as a version, and return that.

        Args:
            name: The model that gets the version.
            file: A path or an open binary file, in BIF, XMLBIF, XDSL, NET, DNE, DSC, UAI, YAML or JSON.
            target: The node that `predict` is to classify.
            idempotency_key: A repeat with the same key and network gives the first version.
        """
        with self._with_table(("models", name, "import"), file, {"target": target}, "Importing") as request:
            return self._connection.ask(replace(request, idempotency_key=idempotency_key))

    def evaluate(self, ref: str, data: Any = None, **fields: Any) -> Json:
        """Score a version on labelled rows. The answer has `metrics`, `per_class` and `validation`.

        Args:
            ref: The version.
            data: The table, which is not kept. Leave it out to use `dataset=ID`.
            **fields: `dataset`; the columns `weight`, `group`, `time` and `subgroups`; `positive_class`;
                `interval`; and the reading options.
        """
        with self._with_table(("models", ref, "evaluate"), data, fields, "Evaluating") as request:
            return self._connection.ask(request)

    def query(self, ref: str, evidence: Any = None, **fields: Any) -> Json:
        """The `posteriors` of nodes, and the `log_probability` of the evidence.

        Args:
            ref: The version.
            evidence: A state or a number for each observed node, as a dictionary or a Series.
            **fields: `likelihoods`, a weight for each state of a node; `targets`, the nodes to answer for;
                `interval`, a level such as 0.9, for credible `intervals`;
                `do`, states that are set and not seen; `joint`, nodes whose posterior is wanted together;
                `quantiles` and `above`, for numeric nodes, which also have `means`;
                or `cases`, a batch in place of `evidence`.
        """
        return self._ask("POST", "models", ref, "query", evidence=evidence, **fields)

    def most_probable(self, ref: str, evidence: Any = None, **fields: Any) -> Json:
        """The best joint `states` of the unobserved nodes, or of `targets`. The rest is as in `query`."""
        return self._ask("POST", "models", ref, "most-probable", evidence=evidence, **fields)

    def effect(self, ref: str, treatment: str, outcome: str, evidence: Any = None, **fields: Any) -> Json:
        """The outcome's `posteriors` if the treatment is set to each state, and their `differences`.

        Args:
            ref: The version.
            treatment: The node that is set.
            outcome: The node that is asked about.
            evidence: What is known of the case, as in `query`.
            **fields: `baseline`, the state that the others are compared with; `likelihoods`; and for a
                numeric outcome, which also has `means` and `mean_differences`, `quantiles` and `above`.
        """
        nodes = {"treatment": treatment, "outcome": outcome}
        return self._ask("POST", "models", ref, "effect", **nodes, evidence=evidence, **fields)

    def sensitivity(self, ref: str, target: str, state: Any, evidence: Any = None, **fields: Any) -> Json:
        """The `parameters` that move a posterior most, and the `changes` that would reach a goal.

        Args:
            ref: The version, which must be a single network.
            target: The node whose posterior is in question.
            state: Its state.
            evidence: What is known of the case, as in `query`.
            **fields: `goal`, `spread` and `limit`; `tornado=True`, for the chart as SVG; `likelihoods`; `do`.
        """
        subject = {"target": target, "state": state}
        return self._ask("POST", "models", ref, "sensitivity", **subject, evidence=evidence, **fields)

    def decide(self, ref: str, evidence: Any = None, **fields: Any) -> Json:
        """An influence diagram's best `policies`, their `expected_utility`, and that of its `options`.

        Args:
            ref: The version.
            evidence: What is known before any open decision is made, and the decisions that are made.
            **fields: `likelihoods`.
        """
        return self._ask("POST", "models", ref, "decide", evidence=evidence, **fields)

    def value_of_information(self, ref: str, nodes: Any = None, evidence: Any = None, **fields: Any) -> Json:
        """The `values` that knowing each of some chance nodes would add to the expected utility.

        Args:
            ref: The version, which must be an influence diagram.
            nodes: What might be found out. By default, each chance node that is not observed.
            evidence: As in `decide`.
            **fields: `before`, the first decision at which it would be known; `likelihoods`.
        """
        return self._ask(
            "POST", "models", ref, "value-of-information", nodes=nodes, evidence=evidence, **fields
        )

    def decision_sensitivity(
        self, ref: str, decision: str | None = None, evidence: Any = None, **fields: Any
    ) -> Json:
        """The `parameters` that move the best choice's `lead`, and the `flips` that would change it.

        Args:
            ref: The version, which must be an influence diagram.
            decision: The decision in question. By default, the first that is open.
            evidence: As in `decide`. It must have all that the decision observes.
            **fields: `spread` and `limit`; `tornado=True`, for the chart as SVG; `likelihoods`.
        """
        question = {"decision": decision, "evidence": evidence}
        return self._ask("POST", "models", ref, "decision-sensitivity", **question, **fields)

    def explain(self, ref: str, row: Any, **fields: Any) -> Json:
        """Why a row gets its class: the `prior`, the `posterior`, and each feature's part in `weights`.

        A number has its `mean` and `prior_mean`, and the parts are in its own units.

        Args:
            ref: The version.
            row: A value for each known column, as a dictionary or a Series.
            **fields: `label`, the class to speak for; and `gaps`, as in `predict`.
        """
        return self._ask("POST", "models", ref, "explain", row=row, **fields)

    def next_test(self, ref: str, row: Any = None, **fields: Any) -> Json:
        """The unobserved features as `tests`, with the one that would tell the most first.

        Args:
            ref: The version.
            row: What is known so far, as a dictionary or a Series.
            **fields: `targets`, the nodes to learn about; `costs`, a price for each test; and `gaps`.
        """
        return self._ask("POST", "models", ref, "next-test", row=row, **fields)

    def drift(self, ref: str, data: Any = None, **fields: Any) -> Json:
        """A version's traffic, or a table, against its training rows: `drifted`, `features` and more.

        Args:
            ref: The version.
            data: The table. Leave it out for the traffic, or to use `dataset=ID`.
            **fields: For the traffic, `since`, `until` and `period`. For a table, the reading options.
        """
        if data is None and fields.get("dataset") is None:
            return self._ask("GET", "models", ref, "drift", **fields)
        with self._with_table(("models", ref, "drift"), data, fields, "Comparing") as request:
            return self._connection.ask(request)

    def logging(self, name: str) -> Json:
        """Whether a model's predictions are logged, and how many rows were `logged` and `lost`."""
        return self._ask("GET", "models", name, "logging")

    def set_logging(self, name: str, enabled: bool | None = True, **fields: Any) -> Json:
        """Switch the prediction log on or off. It also takes `id_column` and `retention_days`."""
        return self._ask("PUT", "models", name, "logging", enabled=enabled, **fields)

    def prediction(self, name: str, id: object) -> Json:
        """The latest logged prediction with this id: its inputs, answer, version, time and outcome."""
        return self._ask("GET", "models", name, "predictions", AnyText(id))

    def delete_prediction(self, name: str, id: object) -> None:
        """Delete every logged prediction and outcome with this id."""
        self._ask("DELETE", "models", name, "predictions", AnyText(id))

    def add_outcomes(self, name: str, data: Any, **read_options: Any) -> Json:
        """Add a table of ids and true values. The answer says how many `matched` a logged prediction."""
        with self._with_table(("models", name, "outcomes"), data, read_options, "Storing") as request:
            return self._connection.ask(request)

    def performance(self, ref: str, **fields: Any) -> Json:
        """A version's `metrics` on its logged outcomes. It takes `since`, `until` and `period`."""
        return self._ask("GET", "models", ref, "performance", **fields)

    def dataset_from_log(self, name: str, **span: Any) -> Json:
        """Keep a model's logged rows that have outcomes as a dataset: all, or from `since` to `until`."""
        return self._ask("POST", "datasets", log=name, **span)

    def submit_replay(self, ref: str, **span: Any) -> Json:
        """Queue a job that scores a version on the log: all of it, or from `since` to `until`."""
        return self._ask("POST", "models", ref, "replay", **span)

    def write_log(self, name: str, output: IO[bytes], media_type: str, **filters: Any) -> Json:
        if media_type == JSON:
            output.write(to_json(self.items("models", name, "predictions", **filters)))
            return {"model": name, "version": None, "warnings": []}
        request = ApiRequest("GET", ("v1", "models", name, "predictions"), filters)
        return self._connection.download(request, media_type, output)

    def write_predictions(
        self, ref: str, data: Any, output: IO[bytes], media_type: str, **fields: Any
    ) -> Json:
        """Stream the answer into `output`. Each `write_` method returns model, version, exact, warnings."""
        with self._with_table(("models", ref, "predict"), data, fields, "Predicting") as request:
            return self._connection.download(request, media_type, output)

    def write_imputed(self, ref: str, data: Any, output: IO[bytes], media_type: str, **fields: Any) -> Json:
        with self._with_table(("models", ref, "impute"), data, fields, "Filling") as request:
            return self._connection.download(request, media_type, output)

    def write_sample(self, ref: str, output: IO[bytes], media_type: str, **fields: Any) -> Json:
        request = ApiRequest("POST", ("v1", "models", ref, "sample"), fields)
        return self._connection.download(request, media_type, output)

    def write_held_out(self, ref: str, output: IO[bytes], media_type: str) -> Json:
        request = ApiRequest("GET", ("v1", "models", ref, "held-out"), {})
        return self._connection.download(request, media_type, output)

    def write_network(self, ref: str, output: IO[bytes], format: str, member: int | None = None) -> Json:
        request = ApiRequest("GET", ("v1", "models", ref, "export"), {"format": format, "member": member})
        return self._connection.download(request, "*/*", output)

    def items(self, *path: str, limit: int | None = None, **filters: Any) -> list[Json]:
        """A list's items from all its pages, as in `items("models", "bank", "versions")`."""
        found: list[Json] = []
        page = None
        while limit is None or len(found) < limit:
            size = _LARGEST_PAGE if limit is None else min(limit - len(found), _LARGEST_PAGE)
            answer = self._ask("GET", *path, limit=size, page=page, **filters)
            found += answer["items"]
            if (page := answer["next_page"]) is None:
                break
        return found

    def _ask(self, method: str, /, *path: object, **fields: Any) -> Json:
        return self._connection.ask(ApiRequest(method, ("v1", *path), fields))

    @contextmanager
    def _with_table(
        self, path: Sequence[str], data: Any, fields: Mapping[str, Any], work: str
    ) -> Iterator[ApiRequest]:
        """A request that carries a list of rows as JSON, and any other table as a file."""
        request = ApiRequest("POST", ("v1", *path), fields, work=work)
        if data is None or isinstance(data, list):
            yield replace(request, fields={**fields, "rows": data})
        else:
            with self._as_file(data) as file:
                yield replace(request, file=file)

    @contextmanager
    def _as_file(self, data: Any) -> Iterator[NamedFile]:
        if isinstance(data, str | os.PathLike):
            with Path(data).expanduser().open("rb") as content:
                yield NamedFile(Path(data).name, content)
        elif hasattr(data, "read"):
            yield NamedFile(Path(str(getattr(data, "name", "table"))).name, data)
        else:
            raise BnserveError(
                f"The data must be a table, a path or a list of rows, not {quote(type(data).__name__)}."
            )


def _succeeded(job: Json) -> Json:
    if job["status"] == "cancelled":
        raise ApiError(f"The job {job['id']} was cancelled.")
    if job["status"] == "failed":
        raise ApiError(f"The job {job['id']} failed. {job['error']}")
    return job
