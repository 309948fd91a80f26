"""All that a job reads, fetched to this machine before any work begins."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain

from bnserve.core.column import Column
from bnserve.core.model import Model
from bnserve.data.blocks import Block
from bnserve.data.schema.coding import code_files
from bnserve.learning.control import Control, Progress
from bnserve.learning.results import Trained
from bnserve.learning.spec import TrainingSpec
from bnserve.learning.train import code_table, train
from bnserve_store.actions.submit import load_pinned
from bnserve_store.comparison.contest import Challenger
from bnserve_store.jobs.records import Order
from bnserve_store.mlflow.datasets import Source
from bnserve_store.settings import Settings
from bnserve_store.store import Store

_READING_SHARE = 0.2
_TRAINING_END = 0.95


@dataclass(frozen=True)
class Inputs:
    spec: TrainingSpec
    sources: Sequence[Source]
    test_sources: Sequence[Source]
    base: Model | None

    @classmethod
    def fetch(cls, store: Store, order: Order, files: ExitStack) -> "Inputs":
        """The files stay on disk until `files` closes."""
        spec = order.training_spec()
        test_ids = [] if spec.evaluation.dataset is None else [spec.evaluation.dataset]
        base = None if order.base is None else load_pinned(store, order.base).net.model
        with ExitStack() as opened:
            sources = [opened.enter_context(store.datasets.open(one)) for one in order.datasets]
            test_sources = [opened.enter_context(store.datasets.open(one)) for one in test_ids]
            files.push(opened.pop_all())
        return cls(spec, sources, test_sources, base)

    def train(self, settings: Settings, report: Progress) -> tuple[Trained, int]:
        """The trained model, and how many rows the table had."""
        spec, control = self.spec, Control(on_progress=report)
        threads = settings.job_threads or max(_cores() // settings.worker_jobs, 1)
        reading = control.part(0, _READING_SHARE, "reading")
        reading.report(0)
        code = partial(
            code_files,
            [(source.path, source.options) for source in self.sources],
            on_progress=reading.report,
            max_bytes=settings.max_upload_bytes,
        )
        table = code_table(code, self.sources[0].dataset.column_names, spec, self.base)
        trained = train(
            table,
            spec,
            threads=threads,
            on_progress=lambda stage, done: control.part(_READING_SHARE, _TRAINING_END, stage).report(done),
            test=self.evaluated_blocks(table.columns) if self.test_sources else None,
            base=self.base,
        )
        return trained, table.rows

    def evaluated_blocks(self, columns: Sequence[Column]) -> Iterator[Block]:
        """The rows that the positions in `Trained.held_out` count."""
        if self.test_sources:
            return chain.from_iterable(
                one.scoring_blocks(columns, self.spec.target) for one in self.test_sources
            )
        return self._training_blocks()

    def challenger(self, trained: Trained, check: Callable[[], None]) -> Challenger:
        """`check` is called for each block that is read, and stops the work by raising."""
        names = {name for source in self.test_sources or self.sources for name in source.dataset.column_names}
        evaluated = _checked(self.evaluated_blocks(trained.model.columns), check)
        training = _checked(self._training_blocks(), check) if self.test_sources else None
        return Challenger(trained, names, evaluated, training)

    def _training_blocks(self) -> Iterator[Block]:
        return chain.from_iterable(source.training_blocks() for source in self.sources)


def _checked(blocks: Iterable[Block], check: Callable[[], None]) -> Iterator[Block]:
    for block in blocks:
        check()
        yield block


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
