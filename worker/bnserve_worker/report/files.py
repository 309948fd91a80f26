"""Every file of a run's report."""

from bnserve.bayes_net import BayesNet
from bnserve.core.model import Model
from bnserve.drawing.svg import network_svg
from bnserve.learning.results import Trained
from bnserve_store.mlflow.versions import Version
from bnserve_worker.report.calibration import calibration_chart
from bnserve_worker.report.card import model_card
from bnserve_worker.report.confusion import confusion_chart
from bnserve_worker.report.curves import class_curves, precision_recall_chart, roc_chart
from bnserve_worker.report.relevance import feature_relevance, relevance_chart


def report_files(version: Version, model: Model, trained: Trained | None) -> dict[str, bytes]:
    """By file name. Relevance needs a target, and the other charts need held-out predictions."""
    net, ranked = BayesNet(model), []
    pictures = {"network": network_svg(net.describe())}
    if model.target is not None:
        classes = model.target_variable.states
        if ranked := feature_relevance(net, model.target):
            pictures["feature-relevance"] = relevance_chart(ranked)
        if held_out := trained and trained.held_out:
            pictures["confusion-matrix"] = confusion_chart(held_out, classes)
            pictures["calibration"] = calibration_chart(held_out, classes)
            rocs, recalls = class_curves(held_out, classes)
            if rocs:
                pictures |= {"roc": roc_chart(rocs), "precision-recall": precision_recall_chart(recalls)}
    files = {f"{name}.svg": picture for name, picture in pictures.items()}
    files["model-card.html"] = model_card(version, net.describe(), trained, ranked, pictures)
    return {name: text.encode() for name, text in files.items()}
