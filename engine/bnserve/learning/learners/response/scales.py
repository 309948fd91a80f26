"""The scales on which a number may be modelled: its own, its square root and its log."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnserve.core.kernels import Codes, Floats

# In standard deviations: where a bin's centre is clipped, and where the outer bins end.
_CLIP, _FAR = 5.0, 1e3
# Values are drawn in beyond so many times the width of their bulk, so that an outlier sets no scale.
_REACH = 2.0


@dataclass(frozen=True, eq=False)
class NumberScale:
    """The `thresholds` between a number's bins, and their `centres`, in standard deviations from the mean."""

    thresholds: Floats
    centres: Floats

    def bounds(self, bins: Codes) -> Floats:
        """The thresholds below and above each of these bins."""
        edges = np.concatenate([[-_FAR], self.thresholds, [_FAR]])
        return np.array([edges[:-1][bins], edges[1:][bins]])


def own_scale(cuts: Sequence[float], shares: Floats) -> NumberScale:
    return _standard(_edges(cuts), shares)


def scales_of(cuts: Sequence[float], shares: Floats) -> list[NumberScale]:
    edges = _edges(cuts)
    # A number that reaches zero, or goes below it, is moved up until it has a log.
    start = max(edges[0], (np.median(edges) - edges[0]) / 20, edges[1] - edges[0])
    positive = edges - edges[0] + start
    return [_standard(values, shares) for values in (edges, np.sqrt(positive), np.log(positive))]


def _edges(cuts: Sequence[float]) -> Floats:
    """The cuts, scaled so that nothing overflows, between the ends of the two outer bins."""
    inner = np.array(cuts) / (np.abs(cuts).max() or 1)
    widths = np.diff(inner) if len(inner) > 1 else np.ones(1)
    return np.concatenate([inner[:1] - widths[0] / 2, inner, inner[-1:] + widths[-1] / 2])


def _standard(edges: Floats, shares: Floats) -> NumberScale:
    outer = len(edges) // 16
    bulk = _REACH * (edges[-1 - outer] - edges[outer])
    # The ramp keeps the edges apart where the arithmetic cannot.
    edges = np.arcsinh((edges - edges[len(edges) // 2]) / max(bulk, 1e-300)) + 1e-9 * np.arange(len(edges))
    thresholds, centres = edges[1:-1], (edges[:-1] + edges[1:]) / 2
    mean = shares @ centres
    deviation = np.sqrt(shares @ (centres - mean) ** 2)
    thresholds = ((thresholds - mean) / deviation).clip(-_FAR / 2, _FAR / 2)
    return NumberScale(thresholds, ((centres - mean) / deviation).clip(-_CLIP, _CLIP))
