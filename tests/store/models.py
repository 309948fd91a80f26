"""Small models and tables whose versions can be told apart by their answers."""

import numpy as np

from bnserve.core.model import Model
from bnserve.core.network import Network, Variable
from tests.examples import PAINT_CSV, RED_ROW

SWAPPED_CSV = PAINT_CSV.replace("yes", "maybe").replace("no", "yes").replace("maybe", "no")


def coin(chance):
    """A model that gives `yes` this chance, whatever it is asked."""
    variables = (Variable("y", ("yes", "no")), Variable("colour", ("red", "blue")))
    tables = (np.array([chance, 1 - chance]), np.full((2, 2), 0.5))
    return Model.of_network(Network(variables, ((), (0,)), tables), "y")


def chance_of_yes(loaded, row=RED_ROW):
    return float(loaded.net.predict([row]).posteriors[0, loaded.net.model.labels.index("yes")])


def files_under(folder):
    return {path for path in folder.rglob("*") if path.is_file()}
