"""The programs that these tests need."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.skipping import unavailable

ROOT = Path(__file__).parents[2]

_FOLDERS = [
    Path(sys.prefix, "bin"),
    *os.get_exec_path(),
    ROOT / ".venv/tools/bin",
    *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),  # Debian keeps these off the PATH
]
SEARCH_PATH = os.pathsep.join(map(str, _FOLDERS))


def tool(name):
    return shutil.which(name, path=SEARCH_PATH) or unavailable(f"{name} is not installed: see .ci/install.")


def attempt(name, *arguments, **options):
    return subprocess.run([tool(name), *arguments], capture_output=True, text=True, **options)


def run(name, *arguments, **options):
    """The output of a command that must succeed."""
    done = attempt(name, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
