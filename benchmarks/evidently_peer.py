"""Evidently's data-drift preset, in an environment of its own: `python evidently_peer.py FOLDER`.

The folder has `0-reference.parquet`, `0-window.parquet` and so on. It prints a JSON line for each pair.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset


def main(folder: Path) -> None:
    for number in range(len(list(folder.iterdir())) // 2):
        reference, window = (
            pd.read_parquet(folder / f"{number}-{one}.parquet") for one in ("reference", "window")
        )
        start = time.process_time()
        metrics = Report([DataDriftPreset()]).run(window, reference).dict()["metrics"]
        seconds = time.process_time() - start
        named = [
            config["column"]
            for metric in metrics
            if "column" in (config := metric["config"])
            and (metric["value"] < config["threshold"]) == ("p_value" in config["method"])
        ]
        print(json.dumps({"named": named, "seconds": seconds}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
