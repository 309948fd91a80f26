"""Names that a format allows, and bins that are spelt out in the names of states."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bnserve.core.gates import Gate
from bnserve.core.network import GAP_STATE, Variable, are_cuts, bin_names, number_name
from bnserve.errors import printable

EDGE = r"[-+]?(?:[Ii]nf(?:inity)?|(?:\d{1,30}+\.?\d{0,30}+|\.\d{1,30}+)(?:[eE][-+]?\d{1,3}+)?)"

# As Weka, aGrUM, pandas and R name a bin: '(-inf-5]', [0;5[, (0.0, 5.0] and [0,5).
_RANGE = re.compile(rf"[\\']*([\[(\]]) ?({EDGE}) ?[-,;] ?({EDGE}) ?([\])\[])[\\']*")
_LONGEST_ID = 60
_GAP_ID = "gap"
_SIGNS = {"<=": "_le_", ">=": "_ge_", "<": "_lt_", ">": "_gt_", "+": "_plus_"}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)))
_UPPER_EDGE = re.compile(r"(?:, |le_)([-+.\w]{1,30})\]?\Z", re.ASCII)


@dataclass(frozen=True)
class Spelling:
    """What a format's readers accept.

    `unfit_in_label` finds the characters that a display label cannot hold, and is None where the format has
    no labels. With `brackets`, a bin is written as `(1, 2.5]` and not as `gt_1_le_2_5`. `keeps` names
    the other fields of a variable that the format has a place for. `holds_gate` tells whether it has one for
    a gate, given the sizes of the parents, and `holds_cases` whether it has one for a network's experience.
    A format that `holds_diagrams` has decisions and utilities. Whether their maker `remembers` is up to its
    own tool, or None if the file says.
    """

    node: re.Pattern[str]
    state: re.Pattern[str]
    unfit_in_label: re.Pattern[str] | None = None
    brackets: bool = False
    keeps: tuple[str, ...] = ()
    holds_gate: Callable[[Gate, Sequence[int]], bool] = lambda gate, sizes: False
    holds_cases: bool = False
    holds_diagrams: bool = False
    remembers: bool | None = None

    def network_id(self, name: str) -> str:
        return _legal_names([name], re.compile(rf"(?=[\w-]+\Z)(?:{self.node.pattern})", re.ASCII), str)[0]

    def node_ids(self, names: Sequence[str]) -> list[str]:
        # Some tools take names that differ only in case for one node.
        return _legal_names(names, self.node, str.casefold)

    def state_ids(self, variable: Variable) -> tuple[str, ...]:
        if variable.cuts is not None and has_bin_names(variable) and not self.brackets:
            return _bin_ids(variable.cuts) + (_GAP_ID,) * variable.gap_state
        states = variable.states
        if variable.gap_state and not self.brackets and _GAP_ID not in states:
            states = (*states[:-1], _GAP_ID)
        return tuple(_legal_names(states, self.state, str))

    def label(self, text: str) -> str | None:
        return self.unfit_in_label and self.unfit_in_label.sub(" ", printable(text)).strip()


def has_bin_names(variable: Variable) -> bool:
    cuts = variable.cuts
    return cuts is not None and variable.states == bin_names(cuts) + (GAP_STATE,) * variable.gap_state


def with_spelt_bins(variable: Variable) -> Variable:
    """Lets a node take numbers if its states are named exactly as an export names bins."""
    if variable.cuts is not None or not variable.states[0].startswith(("(-inf, ", "le_")):
        return variable
    gap_state = variable.states[-1] in (GAP_STATE, _GAP_ID)
    bins = variable.states[: len(variable.states) - gap_state]
    edges = [match[1] for name in bins[:-1] if (match := _UPPER_EDGE.search(name))]
    try:
        cuts = tuple(float(edge.replace("m", "-").replace("_", ".")) for edge in edges)
    except ValueError:
        return variable
    if are_cuts(cuts) and bins in (bin_names(cuts), _bin_ids(cuts)):
        return replace(variable, cuts=cuts, gap_state=gap_state)
    return variable


def bins_in_names(states: Sequence[str]) -> tuple[list[int], tuple[float, ...]] | None:
    """The states in rising order and the cuts between them, if another tool's names show ranges that meet."""
    if len(states) < 2:
        return None
    if states[0].startswith("s1_below_"):
        cuts = _genie_cuts(states)
        return (list(range(len(states))), cuts) if cuts and are_cuts(cuts) else None
    ranges = []
    for at, state in enumerate(states):
        if (found := _RANGE.fullmatch(state)) is None:
            return None
        ranges.append((float(found[2]), float(found[3]), found[1] == "[", found[4] == "]", at))
    ranges.sort()
    edges = []
    for (_, high, _, has_top, _), (low, _, has_bottom, _, _) in pairwise(ranges):
        if high != low or has_top == has_bottom:
            return None
        edges.append(high if has_top else math.nextafter(high, -math.inf))
    return ([each[-1] for each in ranges], tuple(edges)) if are_cuts(edges) else None


def named_edges(states: Sequence[str]) -> list[float]:
    """Both ends of each range that the names show."""
    return [
        float(edge) for state in states if (found := _RANGE.fullmatch(state)) for edge in found.group(2, 3)
    ]


def _genie_cuts(states: Sequence[str]) -> tuple[float, ...]:
    """From s1_below_5, s2_5_10 and s3_10_up. GeNIe rounds its names, so they may not fit together."""
    edges = [states[0].removeprefix("s1_below_")]
    for number, state in enumerate(states[1:], 2):
        if not state.startswith(start := f"s{number}_{edges[-1]}_"):
            return ()
        edges.append(state.removeprefix(start))
    if edges.pop() != "up" or not all(re.fullmatch(r"m?\d+(?:_\d+)?", edge) for edge in edges):
        return ()
    return tuple(math.nextafter(float(edge.replace("m", "-").replace("_", ".")), -math.inf) for edge in edges)


def _bin_ids(cuts: Sequence[float]) -> tuple[str, ...]:
    edges = [number_name(cut).replace("+", "").replace("-", "m").replace(".", "_") for cut in cuts]
    if not edges:
        return ("le_inf",)
    return (f"le_{edges[0]}", *(f"gt_{low}_le_{high}" for low, high in pairwise(edges)), f"gt_{edges[-1]}")


def _legal_names(names: Sequence[str], legal: re.Pattern[str], key: Callable[[str], str]) -> list[str]:
    """Names that are legal stay as they are; the others get a legal name that is not taken."""
    owners: dict[str, str] = {}
    for name in names:
        if name.isprintable() and legal.fullmatch(name):
            owners.setdefault(key(name), name)
    copies: dict[str, int] = {}

    def rename(name: str) -> str:
        candidate = stem = _identifier(name, legal)
        while key(candidate) in owners:
            copies[key(stem)] = copies.get(key(stem), 1) + 1
            candidate = f"{stem}_{copies[key(stem)]}"
        owners[key(candidate)] = name
        return candidate

    return [name if owners.get(key(name)) == name else rename(name) for name in names]


def _identifier(name: str, legal: re.Pattern[str]) -> str:
    words = _SIGN.sub(lambda sign: _SIGNS[sign[0]], re.sub(r"\A-(?=[0-9.])", "minus_", name))
    plain = "".join(c for c in unicodedata.normalize("NFKD", words) if not unicodedata.combining(c))
    stem = "_".join(re.findall("[A-Za-z0-9]+", plain))[:_LONGEST_ID] or "x"
    return stem if legal.fullmatch(stem) else f"x_{stem}"
