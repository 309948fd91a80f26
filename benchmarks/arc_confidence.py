"""200 bootstraps of Bayesian search beside R bnlearn's `boot.strength` with `tabu`, on rows of alarm.

Both score by BDeu with one equivalent row. Each averaged network keeps the links of half the resamples.
"""

import tempfile
import time
from pathlib import Path

from benchmarks.data import data_path
from benchmarks.r import run_r
from benchmarks.timing import Row
from bnserve import learn_network, read_network

ROWS = 5_000
RESAMPLES = 200


def run() -> list[Row]:
    truth = read_network(data_path("networks", "alarm.bif"))
    table = truth.sample(ROWS)
    learn_network(table, options={"bootstrap": 1})
    start = time.process_time()
    net = learn_network(table, options={"bootstrap": RESAMPLES, "averaged": True})
    seconds = time.process_time() - start
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "rows.csv"), index=False)
        their_seconds, *lines = run_r("arc_confidence.R", Path(folder, "rows.csv"), RESAMPLES).splitlines()
    true, ours, theirs = (
        set(map(frozenset, arcs)) for arcs in (truth.model.arcs, net.model.arcs, map(str.split, lines))
    )
    return [
        Row(f"{RESAMPLES} bootstraps, processor time", seconds, "s", "bnlearn", float(their_seconds), 5),
        Row(
            "Links wrong or missed in the averaged network",
            len(ours ^ true),
            "",
            "bnlearn",
            len(theirs ^ true),
        ),
    ]
