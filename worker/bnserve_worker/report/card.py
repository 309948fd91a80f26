"""The model card: one page that stands alone, for someone who has to judge the model."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from math import floor, log10
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from bnserve.bayes_net import BayesNet
from bnserve.drawing.labels import label_of
from bnserve.drawing.layout import count_networks
from bnserve.drawing.svg import network_svg
from bnserve.evaluation.report.records import Breakdown, Part
from bnserve.learning.results import Trained
from bnserve_store.actions.evaluate import Findings
from bnserve_store.mlflow.versions import Version
from bnserve_worker.report.relevance import Relevance

_METRICS = {
    "auc": "AUC",
    "log_loss": "Log loss",
    "brier_score": "Brier score",
    "accuracy": "Accuracy",
    "calibration_in_the_large": "Calibration in the large",
    "calibration_slope": "Calibration slope",
    "calibration_error": "Calibration error",
    "log_likelihood": "Log likelihood a row",
    "pinball_loss": "Pinball loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "bias": "Bias",
    "r2": "R²",
    "cover": "Cover of the 90% interval",
    "interval_width": "Width of the 90% interval",
}
_IN_UNITS = ("pinball_loss", "rmse", "mae", "bias", "interval_width")
# The page has room for so many lines of parts and classes, or for fewer and a picture of the network.
_MOST_LINES = 20
_LINES_OF_A_PICTURE = 12
_MOST_CLASSES = 4
_MOST_FEATURES = 12
_MOST_ARCS = 6
_MOST_NODES = 12
_MOST_WARNINGS = 3

_templates = Environment(
    loader=PackageLoader("bnserve_worker.report", ""), autoescape=True, undefined=StrictUndefined
)
_templates.filters["label"] = label_of
_templates.filters["count"] = "{:,.0f}".format
_templates.filters["address"] = lambda svg: f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


class _Excerpt(NamedTuple):
    breakdown: Breakdown
    parts: list[Part]


def model_card(
    version: Version,
    net: BayesNet,
    findings: Findings,
    trained: Trained | None,
    ranked: Sequence[Relevance],
    pictures: Mapping[str, str],
) -> str:
    description = net.describe()
    report, per_class = findings.validation, findings.per_class if len(description.classes) > 2 else {}
    weakest = sorted(per_class, key=lambda name: per_class[name].get("sensitivity", 1))[:_MOST_CLASSES]
    room = _MOST_LINES - len(weakest) - 2 * bool(weakest)
    excerpts = _excerpts(report.breakdowns if report else (), room)
    has_room = room - sum(len(one.parts) for one in excerpts) >= _LINES_OF_A_PICTURE
    return _templates.get_template("card.html").render(
        version=version,
        model=description,
        is_number=net.model.numeric_target,
        in_units=_IN_UNITS,
        amount=_amount_format(report.overall.metrics.get("pinball_loss", 1) if report else 1),
        networks=count_networks(description),
        trained=trained,
        findings=findings,
        report=report,
        titles=_METRICS,
        baselines={one.name: one for one in report.baselines} if report else {},
        excerpts=excerpts,
        classes={name: per_class[name] for name in weakest},
        features=[one.feature for one in ranked[:_MOST_FEATURES]],
        relevant=ranked[:_MOST_ARCS],
        strongest=description.arcs[:_MOST_ARCS],
        # The last are about the model, and so come first.
        warnings=findings.warnings[::-1][:_MOST_WARNINGS],
        pictures=pictures,
        network=network_svg(description, _MOST_NODES) if has_room else None,
    )


def _excerpts(breakdowns: Sequence[Breakdown], room: int) -> list[_Excerpt]:
    """As many parts as there is room for. The longest list gives way first, and keeps its worst."""
    counts = [len(one.parts) for one in breakdowns]
    while sum(counts) > room and max(counts) > 1:
        counts[counts.index(max(counts))] -= 1
    excerpts = []
    for breakdown, count in zip(breakdowns, counts, strict=True):
        worst = sorted(breakdown.parts, key=_standing)[:count]
        excerpts.append(_Excerpt(breakdown, [part for part in breakdown.parts if part in worst]))
    return excerpts


def _amount_format(typical: float) -> str:
    """For figures in the target's unit: so many decimals that the typical one has three digits."""
    return f"z,.{max(2 - floor(log10(typical)), 0)}f" if 1e-5 < typical < 1e9 else "z.3g"


def _standing(part: Part) -> float:
    if "pinball_loss" in part.metrics:
        return -part.metrics["pinball_loss"]
    return part.metrics.get("auc", part.metrics.get("log_likelihood", 2))
