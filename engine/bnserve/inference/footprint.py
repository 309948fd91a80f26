"""How much memory a model holds once it is compiled."""

from bnserve.core.model import Model

_BYTES_PER_MODEL = 30_000
# Names, the encoders' look-ups, the description, and the rows that `explain` keeps.
_BYTES_PER_VARIABLE = 4_000
_BYTES_PER_STATE = 300
# In each network: array headers, trees and plans, and a place for each of the model's variables and states.
_BYTES_PER_NETWORK = 4_000
_BYTES_PER_NODE = 400
_BYTES_PER_ARC = 150
_BYTES_PER_MAPPED_VARIABLE = 120
_BYTES_PER_MAPPED_STATE = 24
# An influence diagram also keeps its policies, and small plans for a few patterns of evidence.
_BYTES_PER_DIAGRAM = 3_000_000


def compiled_bytes(model: Model) -> int:
    """The tables are held as stored, packed for the junction tree, and twice more if there are classes."""
    copies = 2 if model.target is None and not model.is_diagram else 4
    variables, states = len(model.variables), sum(len(variable.states) for variable in model.variables)
    families = [parents for member in model.members for parents in member.network.parents]
    each_network = (
        _BYTES_PER_NETWORK + _BYTES_PER_MAPPED_VARIABLE * variables + _BYTES_PER_MAPPED_STATE * states
    )
    return (
        _BYTES_PER_MODEL
        + _BYTES_PER_DIAGRAM * model.is_diagram
        + 8 * copies * model.cells
        + _BYTES_PER_VARIABLE * variables
        + _BYTES_PER_STATE * states
        + _BYTES_PER_NODE * len(families)
        + _BYTES_PER_ARC * sum(map(len, families))
        + 8 * copies * sum(table.size for one in model.densities for table in one.scores.values())
        + each_network * len(model.members)
    )
