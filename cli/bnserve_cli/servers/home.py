"""The folder that holds all the state of `bnserve up`."""

import fcntl
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import IO

from bnserve.errors import BnserveError

_STOPPING_SECONDS = 20


class Home:
    """Making one takes the folder. `lock` is for the servers to inherit: they may outlive a killed `up`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.redis = folder / "redis"
        self.artifacts = folder / "artifacts"
        self.database = folder / "mlflow.db"
        self.scratch = folder / "bnserve-scratch"
        self.logs = folder / "logs"
        self._unfinished = folder / "mlflow.db.unfinished"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._own_lock = _take(folder / "up.lock", 0, "Another bnserve up is")
            self.lock = _take(
                folder / "servers.lock", _STOPPING_SECONDS, "The servers of an earlier bnserve up are"
            )
            shutil.rmtree(self.scratch, ignore_errors=True)
            for part in (self.redis, self.artifacts, self.scratch, self.logs):
                part.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise BnserveError(f"Cannot use {folder} as the home: {error.strerror}.") from None

    def release(self) -> None:
        self.lock.close()
        self._own_lock.close()

    def log(self, name: str) -> Path:
        return self.logs / f"{name.lower()}.log"

    def new_log(self, name: str) -> IO[bytes]:
        """The log of the start before is kept, and no older one."""
        log = self.log(name)
        if log.exists():
            log.replace(log.with_suffix(".previous.log"))
        return log.open("ab")

    def prepare_database(self) -> None:
        """MLflow cannot open a database whose making was interrupted, so such a one is begun again."""
        if self._unfinished.exists():
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self.database}{suffix}").unlink(missing_ok=True)
        if not self.database.exists():
            self._unfinished.touch()
            with closing(sqlite3.connect(self.database)) as database:
                database.execute("PRAGMA journal_mode=WAL")  # readers then never wait for a writer

    def database_is_ready(self) -> None:
        self._unfinished.unlink(missing_ok=True)


def _take(path: Path, wait_seconds: float, holder_is: str) -> IO[str]:
    lock, deadline = path.open("a"), time.monotonic() + wait_seconds
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                lock.close()
                raise BnserveError(
                    f"{holder_is} using {path.parent}. Stop that, or give another --home."
                ) from None
            time.sleep(0.1)
        else:
            return lock
