"""Fills a home through this checkout's HTTP API, and packs it with the answers that it gave.

    python -m tests.upgrade.make_home 0.2.0

Once a release is out, never make its archive again. Each later release adds its own.
"""

import io
import json
import os
import signal
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.cli.up import up
from tests.stack import wait_until
from tests.upgrade import content
from tests.upgrade.homes import HOMES, SETTINGS, patients, succeed


def make(release):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        home = folder / "home"
        with up(home, folder, **{**SETTINGS, "BNSERVE_INLINE_RETENTION_SECONDS": "4"}) as server:
            succeed(server.http, "expired", patients(1), learner="naive_bayes", evaluation={"folds": 0})
            wait_until(lambda: not server.http.get("/v1/datasets").json()["items"])
            server.stop()
        with up(home, folder, **SETTINGS) as server:
            dataset = content.fill(server.http)
            os.killpg(server.child("worker"), signal.SIGSTOP)
            answers = [content.leave_pending(server.http, dataset), *content.answers(server.http)]
            server.stop()
        _pack(home, answers, HOMES / f"{release}.tar.xz")


def _pack(home, answers, archive):
    with closing(sqlite3.connect(home / "mlflow.db")) as database:
        database.execute("VACUUM")
    for source in home.glob("artifacts/**/source.zip"):  # the largest files by far, which no server reads
        source.unlink()
    stored = [home / "mlflow.db", *home.glob("artifacts/**/*"), *home.glob("redis/**/*")]
    files = {f"home/{path.relative_to(home)}": path.read_bytes() for path in stored if path.is_file()}
    with tarfile.open(archive, "w:xz") as packed:
        for name, data in sorted({**files, "answers.json": json.dumps(answers).encode()}.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            packed.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    make(sys.argv[1])
