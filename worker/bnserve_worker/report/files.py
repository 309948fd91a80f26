"""Every file of a run's report."""

from bnserve.bayes_net import BayesNet
from bnserve.core.model import Model
from bnserve.drawing.svg import network_svg
from bnserve.evaluation.report.records import ValidationReport
from bnserve.evaluation.results import HeldOut
from bnserve.learning.results import Trained
from bnserve_store.actions.evaluate import Findings
from bnserve_store.mlflow.versions import Version
from bnserve_worker.report.calibration import breakdown_chart, calibration_chart, decision_chart
from bnserve_worker.report.card import model_card
from bnserve_worker.report.confusion import confusion_chart
from bnserve_worker.report.curves import class_curves, precision_recall_chart, roc_chart
from bnserve_worker.report.numbers import number_charts
from bnserve_worker.report.relevance import feature_relevance, relevance_chart


def report_files(version: Version, model: Model, result: Trained | Findings | None) -> dict[str, bytes]:
    """By file name, for a training, an evaluation or an import.

    Relevance needs a target, and the charts of classes need a training's held-out predictions.
    """
    trained = result if isinstance(result, Trained) else None
    findings = result if isinstance(result, Findings) else Findings()
    if trained is not None:
        findings = Findings.of(trained.evaluation, trained.scores, trained.validation, trained.warnings)
    net, ranked = BayesNet(model), []
    pictures = {"network": network_svg(net.describe())}
    if model.target is not None:
        classes = model.target_variable.states
        if ranked := feature_relevance(net, model.target):
            pictures["feature-relevance"] = relevance_chart(ranked)
        if trained and isinstance(held_out := trained.held_out, HeldOut):
            pictures["confusion-matrix"] = confusion_chart(held_out, classes)
            rocs, recalls = class_curves(held_out, classes)
            if rocs:
                pictures |= {"roc": roc_chart(rocs), "precision-recall": precision_recall_chart(recalls)}
    if findings.validation is not None:
        pictures |= (number_charts if model.numeric_target else _class_charts)(findings.validation)
    files = {f"{name}.svg": picture for name, picture in pictures.items()}
    files["model-card.html"] = model_card(version, net, findings, trained, ranked, pictures)
    return {name: text.encode() for name, text in files.items()}


def _class_charts(report: ValidationReport) -> dict[str, str]:
    if report.decision_curve is None or not report.overall.calibration:
        return {}
    charts = {"calibration": calibration_chart(report)}
    charts["decision-curve"] = decision_chart(report, report.decision_curve)
    for number, breakdown in enumerate(report.breakdowns, 1):
        if any(part.calibration for part in breakdown.parts):
            name = f"subgroup-{number}" if breakdown.by == "subgroup" else breakdown.by
            charts[f"calibration-by-{name}"] = breakdown_chart(report, breakdown)
    return charts
