"""Scoring a version on labelled rows, and logging the result as a run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bnserve.core.notices import in_words
from bnserve.data.blocks import Block
from bnserve.evaluation.labelled import evaluate
from bnserve_store.mlflow.datasets import Upload
from bnserve_store.mlflow.run_content import RunContent
from bnserve_store.mlflow.versions import run_url
from bnserve_store.store import Store


@dataclass(frozen=True)
class Evaluation:
    """`dataset` is None for rows that came with the request, which are not kept."""

    model: str
    version: int
    dataset: str | None
    rows: int
    metrics: Mapping[str, float]
    per_class: Mapping[str, Mapping[str, float]]
    warnings: Sequence[str]
    mlflow_url: str


def evaluate_version(store: Store, ref: str, data: str | Upload) -> Evaluation:
    """`data` is the id of a dataset, or a file that is not kept."""
    loaded = store.cache.get(ref)
    model, version = loaded.net.model, loaded.version
    block_sizes: list[int] = []
    with store.datasets.open(data) if isinstance(data, str) else store.datasets.receive(data) as source:
        blocks = source.scoring_blocks(model.columns, model.target)
        result = evaluate(loaded.net, _counted(blocks, block_sizes))
    rows = sum(block_sizes) if result.held_out is None else len(result.held_out.rows)
    content = RunContent(
        f"evaluate version {version.version}",
        {"learner": version.learner, "target": model.target, "version": version.version},
        result.scores,
        {"rows": rows},
        datasets={"evaluation": [source.dataset]},
    )
    experiment_id, run_id = store.runs.log_run(version.model, version.bundle, content)
    store.registry.erase_if_gone(version)
    return Evaluation(
        model=version.model,
        version=version.version,
        dataset=data if isinstance(data, str) else None,
        rows=rows,
        metrics=result.scores.metrics,
        per_class=result.scores.per_class,
        warnings=in_words(result.warnings),
        mlflow_url=run_url(store.settings.mlflow_links, experiment_id, run_id),
    )


def _counted(blocks: Iterable[Block], sizes: list[int]) -> Iterator[Block]:
    for block in blocks:
        sizes.append(len(block))
        yield block
