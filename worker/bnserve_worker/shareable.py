"""What may go into MLflow. A run holds no values from rows, and some notices and errors quote cells."""

from dataclasses import replace

from bnserve.core.notices import Notice
from bnserve.learning.results import Trained

_WITHHELD = "The cause is only in the job."


def shareable(trained: Trained) -> Trained:
    """Without notices that have examples, errors of failed candidates, and parts named by cells."""
    return replace(
        trained,
        validation=trained.validation and trained.validation.without_cells(),
        warnings=_without_cells(trained.warnings),
        report=replace(trained.report, warnings=_without_cells(trained.report.warnings)),
        leaderboard=tuple(
            replace(line, note=_WITHHELD) if line.status == "failed" else line for line in trained.leaderboard
        ),
    )


def _without_cells(notices: tuple[Notice, ...]) -> tuple[Notice, ...]:
    return tuple(notice for notice in notices if not notice.examples)
