"""What pgmpy and pyAgrum make of an exported file."""

from dataclasses import replace

import pyagrum
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader, XDSLReader, XMLBIFReader

from bnserve.core.model import Member
from bnserve.formats.interchange import export_model
from bnserve.formats.languages import bif, hugin, xdsl, xmlbif

SPELLINGS = {"bif": bif.SPELLING, "xmlbif": xmlbif.SPELLING, "xdsl": xdsl.SPELLING, "net": hugin.SPELLING}
PGMPY_READERS = {"bif": BIFReader, "xmlbif": XMLBIFReader, "xdsl": XDSLReader}


def peer_posteriors(model, format, evidence, targets, folder, peer=None):
    """By default pyAgrum answers, except from XDSL, whose parents it takes in the wrong order."""
    path = folder / f"exported.{'bifxml' if format == 'xmlbif' else format}"
    network = model.members[0].network
    if format == "xdsl":  # pgmpy reads only full tables
        model = replace(model, members=(Member(replace(network, gates=())),))
    path.write_bytes(export_model(model, format)[0])
    ids = dict(zip(network.index, SPELLINGS[format].node_ids(list(network.index)), strict=True))
    states = {variable.name: variable.states for variable in network.variables}
    observed = {ids[name]: states[name].index(state) for name, state in evidence.items()}
    ask = _ask_pgmpy if peer == "pgmpy" or format == "xdsl" else _ask_pyagrum
    answers = ask(str(path), format, observed, [ids[name] for name in targets])
    return {name: dict(zip(states[name], p, strict=False)) for name, p in zip(targets, answers, strict=True)}


def _ask_pyagrum(path, format, observed, targets):
    network = pyagrum.loadBN(path)
    engine = pyagrum.LazyPropagation(network)
    engine.setEvidence(observed)
    return [engine.posterior(target).tolist() for target in targets]


def _ask_pgmpy(path, format, observed, targets):
    network = PGMPY_READERS[format](path).get_model()
    evidence = {node: network.get_cpds(node).state_names[node][state] for node, state in observed.items()}
    engine = VariableElimination(network)
    return [engine.query([target], evidence, show_progress=False).values.tolist() for target in targets]
