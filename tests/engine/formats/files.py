"""One small network in each format, and ways to compare what comes back."""

from dataclasses import replace

import numpy as np

from bnserve import BayesNet
from bnserve.formats.interchange import export_model, import_model
from tests.examples import LAMP_BIF

NETWORK_FORMATS = ["bif", "xmlbif", "xdsl", "net"]
READABLE_FORMATS = [*NETWORK_FORMATS, "json", "yaml", "short-json"]

FAULT_CELLS = "0 1 0.1 0.9 0.3 0.7 0.2 0.8 0.5 0.5 0.9 0.1"
FAULT_ROWS = LAMP_BIF[LAMP_BIF.index("(low, new)") : LAMP_BIF.rindex("}")]

FAULT_XMLBIF = f"""\
<?xml version="1.0"?>
<BIF VERSION="0.3">
<NETWORK>
<NAME>N</NAME>
<VARIABLE TYPE="nature"><NAME>Load</NAME><OUTCOME>low</OUTCOME><OUTCOME>high</OUTCOME>
  <PROPERTY>position = (10, 20)</PROPERTY></VARIABLE>
<VARIABLE><NAME>Age</NAME><OUTCOME>new</OUTCOME><OUTCOME>mid</OUTCOME><OUTCOME>old</OUTCOME></VARIABLE>
<VARIABLE><NAME>Fault</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
<DEFINITION><FOR>Load</FOR><TABLE>0.7 0.3</TABLE></DEFINITION>
<DEFINITION><FOR>Age</FOR><TABLE>0.5 0.3 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>Fault</FOR><GIVEN>Load</GIVEN><GIVEN>Age</GIVEN>
  <TABLE>{FAULT_CELLS}</TABLE></DEFINITION>
</NETWORK>
</BIF>
"""

FAULT_XDSL = f"""\
<?xml version="1.0" encoding="UTF-8"?>
<smile version="1.0" id="N">
<nodes>
<cpt id="Load" diagtype="observation"><state id="low"/><state id="high"/>
  <probabilities>0.7 0.3</probabilities></cpt>
<cpt id="Age"><state id="new"/><state id="mid"/><state id="old"/>
  <probabilities>0.5 0.3 0.2</probabilities></cpt>
<cpt id="Fault" diagtype="target"><state id="yes" fault="true"/><state id="no"/><parents>Load Age</parents>
  <probabilities>{FAULT_CELLS}</probabilities></cpt>
</nodes>
<extensions><genie version="1.0" name="Machine">
<node id="Load"><name>Load "on" the shaft</name><position>10 20 110 60</position></node>
<node id="Age"><name>Age</name><position>210 20 310 60</position></node>
<submodel id="inner"><node id="Fault"><name>Störung</name><position>110 180 210 220</position></node>
</submodel></genie></extensions>
</smile>
"""

FAULT_NET = """\
% data = (1 0);
net { node_size = (80 40); HR_Desc = "50% \\"sure\\"; {not} (a comment"; }
node Load { label = "Load 100%"; position = (10 200); states = ("low" "high"); }
discrete node Age { position = (90 200); states = ("new" "mid" "old"); }
node Fault { position = (50 20); states = ("yes" "no"); }
potential (Load) { data = (0.7 0.3); }
potential (Age |) { data = (0.5 0.3 0.2); }
potential (Fault | Load Age) {
  data = (((0 1)(0.1 0.9)(0.3 0.7)) % Load=low (0.5 0.5)
          ((0.2 0.8)(0.5 0.5)(0.9 0.1)));
}
"""

SAMPLES = {"bif": LAMP_BIF, "xmlbif": FAULT_XMLBIF, "xdsl": FAULT_XDSL, "net": FAULT_NET}


def edit(text, old, new):
    assert old in text
    return text.replace(old, new)


def read(text, target=None):
    return import_model(text.encode(), target)[0]


def through(model, format, member=None):
    again, warnings = import_model(export_model(model, format, member)[0])
    assert not warnings
    return again


def variable(model, name):
    return model.variables[model.index[name]]


def chance_of_fault(model, **evidence):
    return BayesNet(model).query(evidence, targets=["Fault"]).posteriors["Fault"]["yes"]


def assert_same_network(ours, theirs):
    """Bit for bit, but for positions and the order of the nodes."""
    first, second = ours.members[0].network, theirs.members[0].network
    assert sorted(first.index) == sorted(second.index)
    for name, node in first.index.items():
        other = second.index[name]
        assert replace(first.variables[node], position=None) == replace(
            second.variables[other], position=None
        )
        parents = [first.variables[parent].name for parent in first.parents[node]]
        assert parents == [second.variables[parent].name for parent in second.parents[other]]
        np.testing.assert_array_equal(first.tables[node], second.tables[other])
