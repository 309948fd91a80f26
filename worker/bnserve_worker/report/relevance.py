"""How much each feature tells about the target, under the model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from bnserve.bayes_net import BayesNet
from bnserve.core.kernels import Floats
from bnserve.drawing.labels import label_of
from bnserve.drawing.svg import ACCENT
from bnserve_worker.report.charts import PALE, Axes, chart, frame, inches_of

_MOST_BARS = 30
_BAR_INCHES = 0.26
_NEGLIGIBLE_BITS = 1e-3


@dataclass(frozen=True)
class Relevance:
    """In bits. `beside_parents` is the strength of the feature's arc with the class, which also sees a
    feature that tells something only together with others."""

    feature: str
    alone: float
    beside_parents: float


def feature_relevance(net: BayesNet, target: str) -> list[Relevance]:
    """Most relevant first. `alone` is the feature's entropy, less its entropy once the class is known."""
    features = net.model.features
    if not features:
        return []

    def entropies(evidence: dict[str, str]) -> Floats:
        posteriors = net.query(evidence, targets=features).posteriors
        return np.array([entr(list(posteriors[name].values())).sum() / np.log(2) for name in features])

    prior = net.query(targets=[target]).posteriors[target]
    alone = entropies({}) - sum(share * entropies({target: state}) for state, share in prior.items() if share)
    along_arc: defaultdict[str, float] = defaultdict(float)
    for arc in net.describe().arcs:
        if target in (arc.parent, arc.child):
            along_arc[arc.child if arc.parent == target else arc.parent] += arc.strength
    found = map(Relevance, features, alone.clip(0).tolist(), (along_arc[name] for name in features))
    return sorted(found, key=lambda one: -max(one.alone, one.beside_parents))


@chart
def relevance_chart(ranked: Sequence[Relevance]) -> Axes:
    shown = ranked[:_MOST_BARS]
    labels, places = [label_of(one.feature, 20) for one in shown], np.arange(len(shown))
    alone, beside = np.array([(one.alone, one.beside_parents) for one in shown]).T
    which = f"The first {len(shown)} of {len(ranked):,} features. " if len(shown) < len(ranked) else ""
    note = f"{which}Association under the model, not cause."
    axes = frame("Feature relevance", note, 4, _BAR_INCHES * (len(shown) + 1), inches_of(*labels) - 0.4, 0.3)
    if np.allclose(alone, beside, rtol=0, atol=_NEGLIGIBLE_BITS):
        axes.barh(places, alone, 0.7, color=ACCENT)
    else:
        axes.barh(places - 0.18, alone, 0.36, color=ACCENT, label="On its own")
        axes.barh(places + 0.18, beside, 0.36, color=PALE, label="Along its arc, given the other parents")
        axes.figure.legend(loc="lower right", ncols=2)
    axes.set_yticks(places, labels)
    axes.set(xlabel="Information about the target (bits)", ylim=(len(shown), -1), xlim=(0, None))
    return axes
