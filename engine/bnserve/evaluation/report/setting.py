"""What a report is given, besides the scored rows."""

from dataclasses import dataclass
from typing import NamedTuple

from bnserve.core.kernels import Floats
from bnserve.core.model import Model
from bnserve.evaluation.report.intervals import NO_GAP, FoldGap, Sample
from bnserve.evaluation.report.records import RivalName
from bnserve.evaluation.results import Scored


class Rival(NamedTuple):
    """A baseline's answers for the scored rows."""

    name: RivalName
    answers: Floats
    note: str = ""


@dataclass(frozen=True)
class Setting:
    """What a report is about, besides the rows. With no `event` given, it is the model's, or the rarest."""

    model: Model
    interval: float
    event: int | None = None
    training_rows: int | None = None
    weight: str | None = None
    group: str | None = None
    gap: FoldGap = NO_GAP

    def sample(self, rows: Scored) -> Sample:
        return Sample(rows, self.interval, self.gap)
