"""Temporary folders for users' data, which do not outlive a process that is killed."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bnserve_store.process.disk import full_disk_named

_PREFIX = "bnserve-scratch-"
_GRACE_SECONDS = 10  # between a folder's making and its locking


@contextmanager
def scratch_file() -> Iterator[Path]:
    remove_abandoned()
    with full_disk_named(), tempfile.TemporaryDirectory(prefix=_PREFIX) as folder, _locked(Path(folder)):
        yield Path(folder, "table")


def remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # in use, gone, or another user's
            if folder.stat().st_mtime < time.time() - _GRACE_SECONDS:
                with _locked(folder):
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)
