"""A worker's process for reports. It draws what its parent sends, at low priority, until the pipe closes."""

import logging
import os
import pickle
import sys
from contextlib import suppress

from bnserve_store.errors import NotFound
from bnserve_store.process.logs import log_as_json
from bnserve_store.process.startup import loading_libraries
from bnserve_store.settings import Settings

_log = logging.getLogger("bnserve_worker.report_process")


def main() -> None:
    os.nice(10)  # before the slow imports
    with loading_libraries():
        from bnserve_worker.report.files import report_files
        from bnserve_worker.stores import worker_store

    log_as_json(Settings.from_environment())
    registry = worker_store().registry
    with suppress(EOFError, pickle.UnpicklingError):  # the parent has ended, perhaps in mid-message
        while True:
            version, model, result, run_id = pickle.load(sys.stdin.buffer)
            try:
                with suppress(NotFound):  # the version has been deleted
                    registry.add_files(version, report_files(version, model, result), run_id)
            except Exception:
                _log.exception("A report could not be added to its run.", extra={"model": version.ref})


if __name__ == "__main__":
    main()
