"""The folder that holds all the state of `bnserve up`."""

import fcntl
import secrets
import shutil
import time
from pathlib import Path
from typing import IO

from bnserve.errors import BnserveError
from bnserve_store.process.disk import is_full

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
        self.token = folder / "mlflow.token"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._own_lock = _take(folder / "up.lock", 0, "Another bnserve up is")
            self.lock = _take(
                folder / "servers.lock", _STOPPING_SECONDS, "The servers of an earlier bnserve up are"
            )
            shutil.rmtree(self.scratch, ignore_errors=True)
            for part in (self.redis, self.artifacts, self.scratch, self.logs):
                part.mkdir(mode=0o700, exist_ok=True)
            if is_full(self.scratch):
                raise BnserveError(f"The disk of {folder} is full. Free some space, and start again.")
            for log in list(self.logs.glob("*.log")):
                if not log.stem.endswith(".previous"):  # the logs of the start before are kept, and no older
                    log.replace(log.with_suffix(".previous.log"))
        except OSError as error:
            raise BnserveError(f"Cannot use {folder} as the home: {error.strerror}.") from None

    def release(self) -> None:
        self.lock.close()
        self._own_lock.close()

    def log(self, name: str) -> Path:
        return self.logs / f"{name.lower()}.log"

    def mlflow_token(self) -> str:
        """The key of the API and the worker to MLflow, and the owner's where no API key has every scope."""
        if not (self.token.exists() and self.token.read_text().strip()):
            self.token.touch(mode=0o600)
            self.token.write_text(secrets.token_hex(24))
        return self.token.read_text().strip()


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
