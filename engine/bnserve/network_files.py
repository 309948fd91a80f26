"""Networks from and to files on disk."""

import gzip
import os
from pathlib import Path
from typing import TYPE_CHECKING

from bnserve.bayes_net import BayesNet
from bnserve.errors import BnserveError, quote, quote_all, warn
from bnserve.formats.interchange import FORMATS, MAX_FILE_BYTES, export_model, import_model

if TYPE_CHECKING:
    from bnserve.estimator import BayesNetClassifier

_FORMAT_OF_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}


def read_network(path: str | os.PathLike[str], target: str | None = None) -> BayesNet:
    """Read BIF, XMLBIF, XDSL, Hugin NET or bnserve's JSON, gzipped or not, whatever the file is called.

    `target` is the node that `predict` answers for. An exported classifier remembers its own.
    """
    with Path(path).open("rb") as file:
        model, messages = import_model(file.read(MAX_FILE_BYTES + 1), target)
    warn(messages)
    return BayesNet(model)


def write_network(
    network: "BayesNet | BayesNetClassifier", path: str | os.PathLike[str], member: int | None = None
) -> None:
    """Write the format that the suffix names: .bif, .xml or .bifxml, .xdsl, .net, .dot or .json.

    A further .gz packs the file. `member` picks one network of a model that has several, counting from 0.
    """
    path = Path(path)
    packed = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if packed else path.name).suffix.lower()
    if suffix not in _FORMAT_OF_SUFFIX:
        raise BnserveError(f"End the name {quote(path.name)} with one of {quote_all(_FORMAT_OF_SUFFIX)}.")
    net = getattr(network, "network_", network)
    if not isinstance(net, BayesNet):
        raise BnserveError("Only a network or a fitted classifier can be written; call `fit` first.")
    data, messages = export_model(net.model, _FORMAT_OF_SUFFIX[suffix], member)
    path.write_bytes(gzip.compress(data, compresslevel=6, mtime=0) if packed else data)
    warn(messages)
