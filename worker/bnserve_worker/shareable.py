"""What may go into MLflow. A run holds no values from rows, and some warnings and errors quote cells."""

import re
from dataclasses import replace

from bnserve.errors import quote
from bnserve.learning.results import Trained

_JSON_ADVICE = r'\{"\w+": "\w+"\}'
_OPENING_QUOTE = re.compile(r"""(?<!\w)['"]""")
_WITHHELD = "The cause is only in the job."


def shareable(trained: Trained) -> Trained:
    """With only the warnings and notes that quote nothing but columns and classes."""
    names = [*(column.name for column in trained.model.columns), *trained.scores.per_class]
    known = re.compile("|".join([*(re.escape(quote(name)) for name in names), _JSON_ADVICE]))

    def is_safe(text: str) -> bool:
        return not _OPENING_QUOTE.search(known.sub("", text))

    return replace(
        trained,
        warnings=tuple(filter(is_safe, trained.warnings)),
        report=replace(trained.report, warnings=tuple(filter(is_safe, trained.report.warnings))),
        leaderboard=tuple(
            one if is_safe(one.note) else replace(one, note=_WITHHELD) for one in trained.leaderboard
        ),
    )
