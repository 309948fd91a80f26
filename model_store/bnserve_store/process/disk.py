"""Tells a full disk from other faults, so that errors can name it."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bnserve_store.errors import DiskFull

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_TRIAL_BYTES = 2**18

FULL_DISK = "The server's disk is full. Free some space, and try again."


@contextmanager
def full_disk_named() -> Iterator[None]:
    """A write in this block that finds no room raises `DiskFull`."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            raise DiskFull(FULL_DISK) from error
        raise


def is_full(folder: Path | None = None) -> bool:
    """By default, asks of the temporary folder. It tries a write, as free space tells nothing of quotas."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(_TRIAL_BYTES))
    except OSError as error:
        return error.errno in NO_ROOM
    return False
