"""A progress bar on standard error, shown only in a terminal or a notebook."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bnserve_cli.terminal import printable

if TYPE_CHECKING:
    from rich.progress import Progress


class Bar:
    """With no `progress`, it shows nothing."""

    def __init__(self, progress: "Progress | None" = None) -> None:
        self._progress = progress
        self._is_measured = False

    def show(self, stage: str, fraction: float | None = None) -> None:
        """With no fraction, the bar only shows that work goes on."""
        if (progress := self._progress) is None:
            return
        if fraction is None and self._is_measured:  # rich cannot take a task's total away
            progress.remove_task(progress.task_ids[0])
        task = progress.task_ids[0] if progress.task_ids else progress.add_task("", total=None)
        self._is_measured = fraction is not None
        total = 1 if self._is_measured else None
        progress.update(task, description=printable(stage), completed=fraction, total=total)


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Bar]:
    if not (wanted and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield Bar()
        return
    from rich.console import Console  # slow to import, and most commands show no bar
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.description}", markup=False)
    columns = (text, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        yield Bar(progress)
