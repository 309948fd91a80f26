"""Makes or migrates MLflow's SQLite database, so that a stop at any moment leaves it whole.

MLflow migrates in place and not in one transaction. So it is given a copy, which is renamed at the end.
"""

import os
import sqlite3
import zlib
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote, unquote

from mlflow.db import commands as mlflow_db

from bnserve.errors import BnserveError

_SQLITE = "sqlite:///"
_RELEASE = version("mlflow")
# SQLite's `user_version` holds a number for the MLflow release that last migrated the database.
_STAMP = zlib.crc32(_RELEASE.encode()) // 2


def bring_up_to_date(uri: str) -> None:
    """Any other kind of database is left to `mlflow db upgrade`."""
    if not uri.startswith(_SQLITE):
        return
    path = Path(unquote(uri.removeprefix(_SQLITE))).resolve()
    copy = path.with_name(f"{path.name}.migrating")
    try:
        _remove(copy)
        if _copy_if_stale(path, copy):
            _migrate(copy)
            copy.replace(path)
            _sync(path.parent)
    except Exception as error:  # SQLite, SQLAlchemy, Alembic and MLflow each have their own
        _remove(copy)
        cause = str(error).partition("\n")[0]
        if "Can't locate revision" in cause:
            cause = "A later MLflow has used it. Install that again, or restore a backup"
        raise BnserveError(
            f"{path} cannot be migrated for MLflow {_RELEASE}, and is unchanged. {cause.rstrip('.')}."
        ) from None


def _copy_if_stale(path: Path, copy: Path) -> bool:
    with closing(sqlite3.connect(path)) as database:
        if database.execute("PRAGMA user_version").fetchone() == (_STAMP,):
            return False
        # A log that outlived the rename would be played into the new file.
        is_in_use, _, _ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_in_use:
            raise BnserveError("Another program is using it")
        with closing(sqlite3.connect(copy)) as duplicate:
            database.backup(duplicate)
            duplicate.execute("PRAGMA journal_mode=DELETE")  # so that all of it is in the one file
    return True


def _migrate(copy: Path) -> None:
    mlflow_db.main(["upgrade", _SQLITE + quote(str(copy))], standalone_mode=False)
    with closing(sqlite3.connect(copy)) as database:
        database.execute(f"PRAGMA user_version={_STAMP}")
        database.execute("PRAGMA journal_mode=WAL")  # readers then never wait for a writer


def _remove(database: Path) -> None:
    for suffix in ("", "-journal", "-wal", "-shm"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)


def _sync(folder: Path) -> None:
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
