"""An install that its user cannot write to, with no home either."""

import shutil
import subprocess
import sys
from pathlib import Path

import bnserve

SCRIPT = """
import numba
import bnserve.bayes_net
from bnserve.core.kernels import __file__ as source
from bnserve.probe import double

print(source, double(21), isinstance(double, numba.core.dispatcher.Dispatcher))
"""
PROBE = "from bnserve.core.kernels import kernel\n\n@kernel\ndef double(number):\n    return 2 * number\n"


def test_kernels_import_and_compile_with_nowhere_to_cache_them(tmp_path):
    package = tmp_path / "bnserve"
    shutil.copytree(Path(bnserve.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "probe.py").write_text(PROBE)
    # Files where the folders would be. Unlike permissions, they stop root too.
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {"PYTHONPATH": str(tmp_path), "HOME": str(tmp_path / "home")}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert done.stdout == f"{package}/core/kernels.py 42 True\n", done.stderr
