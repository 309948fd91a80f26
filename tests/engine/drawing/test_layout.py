import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnserve.drawing import layers
from bnserve.drawing.arrangement import arrange
from bnserve.drawing.geometry import ARROWHEAD, Sheet, pack
from bnserve.drawing.layout import MAX_NODES, lay_out, shown_arcs
from bnserve.errors import LimitError
from bnserve.inference.questions.description import Arc, Description, Node

SIZE = (120, 40)


def described(count, arcs, target=None, positions=None, weights=(1.0,)):
    """Nodes are named by number. An arc is (parent, child) or (parent, child, share), strongest first."""
    nodes = tuple(
        Node(str(at), ("a", "b"), None, False, False, False, None, positions and positions[at], False)
        for at in range(count)
    )
    arcs = tuple(
        Arc(str(a), str(b), 1 / (1 + at), *(share or [1.0])) for at, (a, b, *share) in enumerate(arcs)
    )
    return Description("imported", target, (), (), nodes, arcs, True, (), weights, 0)


def laid_out(description):
    return lay_out(description, {node.name: SIZE for node in description.nodes})


def random_arcs(seed, count, arcs):
    pairs = np.sort(np.random.default_rng(seed).integers(count, size=(arcs, 2))).tolist()
    return list(dict.fromkeys((parent, child) for parent, child in pairs if parent != child))


def check_boxes(sheet, boxes):
    x, y, width, height = np.array([(box.x, box.y, box.width, box.height) for box in boxes]).T
    overlaps = (abs(x - x[:, None]) < (width + width[:, None]) / 2) & (
        abs(y - y[:, None]) < (height + height[:, None]) / 2
    )
    assert overlaps.sum() == len(x)
    assert min((x - width / 2).min(), (y - height / 2).min()) > -1
    assert (x + width / 2).max() < sheet.width + 1 and (y + height / 2).max() < sheet.height + 1


def check(layout):
    check_boxes(layout, layout.nodes.values())
    for arc in layout.arcs:
        points = np.array(re.findall(r"-?[\d.]+", arc.path), float).reshape(-1, 2)
        assert len(points) % 3 == 1
        for (x, y), box in ((points[0], layout.nodes[arc.parent]), (points[-1], layout.nodes[arc.child])):
            assert -2 < max(abs(x - box.x) - box.width / 2, abs(y - box.y) - box.height / 2) < ARROWHEAD + 4


@pytest.mark.parametrize(("count", "arcs"), [(1, 0), (12, 7), (30, 45), (40, 2000), (400, 300)])
def test_boxes_never_overlap_and_arcs_join_their_own(count, arcs, capfd):
    pairs = random_arcs(count, count, arcs)
    layout = laid_out(described(count, pairs))
    check(layout)
    assert len(layout.nodes) == count and len(layout.arcs) == len(pairs)
    assert capfd.readouterr() == ("", "")


@given(st.lists(st.tuples(st.floats(1, 900), st.floats(1, 900)), min_size=1, max_size=30))
def test_packed_sheets_never_overlap(sizes):
    sheet = pack([Sheet.of_node(node, size) for node, size in enumerate(sizes)])
    check_boxes(sheet, sheet.boxes.values())


def test_a_parent_of_all_stands_above_a_block_and_not_one_long_row():
    layout = laid_out(described(201, [(0, child) for child in range(1, 201)], target="0"))
    check(layout)
    assert 0.7 < layout.width / layout.height < 2.5
    assert min(layout.nodes, key=lambda name: layout.nodes[name].y) == "0"


def test_an_authors_positions_are_kept_if_the_boxes_fit_them():
    def is_upside_down(positions):
        layout = laid_out(described(3, [(0, 1), (0, 2)], positions=positions))
        check(layout)
        parent, child = layout.nodes["0"], layout.nodes["1"]
        return parent.y > child.y and parent.x > child.x

    assert is_upside_down([(20, 10), (0, 0), (40, 0)])
    assert not is_upside_down([(20, 10), (0, 0), (0, 0)])
    assert not is_upside_down([(9000, 9000), (0, 0), (1, 0)])
    assert not is_upside_down([(20, 10), (0, 0), None])


def test_several_networks_show_the_main_arcs_that_most_share():
    arcs = [(1, 2, 0.25), (2, 1, 0.5), (0, 1, 1.0), (3, 4, 0.5), (2, 3, 0.75), (1, 3, 1.0), (4, 0, 0.0)]
    description = described(5, arcs, target="0", weights=(0.25,) * 4 + (0.0,))
    assert [(arc.parent, arc.child) for arc in shown_arcs(description)] == [
        ("2", "1"),
        ("0", "1"),
        ("2", "3"),
    ]


def test_graphviz_gets_no_text_and_a_bounded_number_of_arcs(monkeypatch):
    inputs, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *args, **kw: inputs.append(kw["input"]) or run(*args, **kw))
    description = described(30, list(combinations(range(30), 2)))
    description = replace(
        description,
        nodes=tuple(replace(node, name=f"secret{node.name}", label="secret") for node in description.nodes),
        arcs=tuple(
            replace(a, parent=f"secret{a.parent}", child=f"secret{a.child}") for a in description.arcs
        ),
    )
    check(laid_out(description))
    assert b"secret" not in inputs[0]
    assert 0 < inputs[0].count(b"->") < len(description.arcs)


def test_nodes_are_set_in_rows_when_graphviz_runs_out_of_time(monkeypatch, caplog):
    monkeypatch.setattr(layers, "MOST_PROCESSOR_SECONDS", 0.001)
    check(laid_out(described(300, random_arcs(1, 300, 500))))
    assert "plain rows" in caplog.text


def test_threads_get_the_same_layout():
    graph = (SIZE,) * 20, tuple(random_arcs(2, 20, 30)), None
    with ThreadPoolExecutor(3) as threads:
        first, *others = threads.map(lambda _: arrange.__wrapped__(*graph), range(3))
    assert first.paths and others == [first, first]


def test_too_many_nodes_are_refused():
    with pytest.raises(LimitError, match="at most 1,500 nodes"):
        laid_out(described(MAX_NODES + 1, []))
