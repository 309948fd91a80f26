"""The model card: one page that stands alone, for someone who has to judge the model."""

from base64 import b64encode
from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from bnserve.core.notices import in_words
from bnserve.drawing.labels import label_of
from bnserve.drawing.layout import count_networks
from bnserve.drawing.svg import network_svg
from bnserve.inference.questions.description import Description
from bnserve.learning.results import Trained
from bnserve_store.mlflow.versions import Version
from bnserve_worker.report.relevance import Relevance
from bnserve_worker.shareable import shareable

_METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "log_loss": "Log loss",
    "brier_score": "Brier score",
    "calibration_error": "Calibration error",
    "calibration_slope": "Calibration slope",
    "log_likelihood": "Log likelihood a row",
}
_LEVELS = {"1": "1", "3": "3", "50pct": "50%", "70pct": "70%", "all": "All"}
_BY_LEVEL = ("log_loss", "auc", "calibration_slope")
_MOST_LINES = 6
_MOST_NODES = 12
_MOST_WARNINGS = 4

_templates = Environment(
    loader=PackageLoader("bnserve_worker.report", ""), autoescape=True, undefined=StrictUndefined
)
_templates.filters["label"] = label_of
_templates.filters["address"] = lambda svg: f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


def model_card(
    version: Version,
    description: Description,
    trained: Trained | None,
    ranked: Sequence[Relevance],
    pictures: Mapping[str, str],
) -> str:
    metrics, per_class = (trained.scores.metrics, trained.scores.per_class) if trained else ({}, {})
    weakest = sorted(per_class, key=lambda name: per_class[name].get("sensitivity", 1))
    levels = [level for level in _LEVELS if f"log_loss_known_{level}" in metrics]
    return _templates.get_template("card.html").render(
        version=version,
        model=description,
        networks=count_networks(description),
        trained=trained,
        metrics={
            title: (metrics[name], metrics.get(f"{name}_std"))
            for name, title in _METRICS.items()
            if name in metrics
        },
        levels=[_LEVELS[level] for level in levels],
        by_level={
            _METRICS[name]: [metrics.get(f"{name}_known_{one}") for one in levels] for name in _BY_LEVEL
        },
        classes={name: per_class[name] for name in weakest[:_MOST_LINES]},
        relevant=ranked[:_MOST_LINES],
        strongest=description.arcs[:_MOST_LINES],
        # The last are about the model, and so come first.
        warnings=in_words(shareable(trained).warnings)[::-1][:_MOST_WARNINGS] if trained else [],
        pictures={**pictures, "network": network_svg(description, _MOST_NODES)},
    )
