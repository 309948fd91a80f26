"""How jobs, datasets and scores are laid out in a terminal."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bnserve_cli.terminal import Terminal

Json = dict[str, Any]

# A table leaves out the columns that hold nothing, so each list has those of a class and of a number.
HEADLINE = ("accuracy", "log_loss", "auc", "pinball_loss", "rmse", "cover")
_OF_A_NUMBER = ("pinball_loss", "rmse", "mae", "cover", "interval_width")
_BY_LEVEL = ("log_loss", "auc", "calibration_error", "calibration_slope", *_OF_A_NUMBER)
_BY_PART = ("auc", "calibration_in_the_large", "calibration_slope", *_OF_A_NUMBER, "log_likelihood")
_ABOUT_A_METRIC = ("_std", "_low", "_high")
_PER_CLASS = ("sensitivity", "specificity", "precision", "f1")
_LONGEST_VALUE = 20


def headline(metrics: Mapping[str, float]) -> list[float | None]:
    return [metrics.get(name) for name in HEADLINE]


def minute(time: str | None) -> str | None:
    """RFC 3339 in UTC, as local time to the minute."""
    return None if time is None else f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"


def show_scores(terminal: "Terminal", scores: Json) -> None:
    metrics = scores["metrics"]
    names = [name for name in metrics if not name.endswith(_ABOUT_A_METRIC) and "_known_" not in name]
    report = scores.get("validation")
    level = f"{100 * report['interval']:g}% interval" if report else "interval"
    if names:
        terminal.line()
        rows = [
            [name, _count_as_int(metrics[name], name), metrics.get(f"{name}_std"), _interval(metrics, name)]
            for name in names
        ]
        terminal.table(["metric", "value", "spread", level], rows)
    if report:
        _show_comparisons(terminal, report)
    if levels := dict.fromkeys(name.partition("_known_")[2] for name in metrics if "_known_" in name):
        terminal.line()
        rows = [
            [level.replace("pct", "%"), *(metrics.get(f"{name}_known_{level}") for name in _BY_LEVEL)]
            for level in levels
        ]
        terminal.table(["features known", *_BY_LEVEL], rows)
    if per_class := scores.get("per_class"):
        terminal.line()
        terminal.table(
            ["class", *_PER_CLASS], [[label, *map(row.get, _PER_CLASS)] for label, row in per_class.items()]
        )


def _show_comparisons(terminal: "Terminal", report: Json) -> None:
    """The baselines, and the subgroups and periods."""
    overall = report["overall"]["metrics"]
    if baselines := report["baselines"]:
        terminal.line()
        other, loss = ("rmse", "pinball_loss") if "pinball_loss" in overall else ("auc", "log_loss")
        rows = [
            [one["name"], one["metrics"].get(other), one["metrics"][loss], _interval(one["gains"], loss)]
            for one in baselines
        ]
        terminal.table(["baseline", other, loss, f"our {loss} is less by"], rows)
    main, *others = [name for name in _BY_PART if name in overall] or _BY_PART
    for breakdown in (one for one in report["breakdowns"] if one["column"] is not None):
        terminal.line()
        rows = [
            [part["name"], round(part["rows"]), own.get(main), _interval(own, main), *map(own.get, others)]
            for part in breakdown["parts"]
            for own in [part["metrics"]]
        ]
        terminal.table([breakdown["column"], "rows", main, "interval", *others], rows)
    if (
        (threshold := report["threshold"])
        and threshold["set_by"] != "most_probable"
        and threshold["probability"]
    ):
        terminal.line()
        terminal.line(f"It predicts {report['event']} from a probability of {threshold['probability']:.3g}.")


def _interval(metrics: Mapping[str, float], name: str) -> str | None:
    low, high = metrics.get(f"{name}_low"), metrics.get(f"{name}_high")
    if low is None or high is None:
        return None
    style = ".3f" if 0.001 <= max(abs(low), abs(high)) < 1e5 else ".3g"
    return f"{low:{style}} to {high:{style}}"


def show_job(terminal: "Terminal", job: Json) -> None:
    champion = None
    if promotion := job["promotion"]:
        champion = f"{'yes' if promotion['promoted'] else 'no'}. {promotion['reason']}"
    terminal.facts(
        {
            "Model": job["model"] if job["version"] is None else f"{job['model']}:{job['version']}",
            "Job": job["id"],
            "Status": job_state(job),
            "Learner": job["learner"],
            "Evaluation": job["evaluation"],
            "Champion": champion,
            "Error": job["error"],
            "MLflow": job["mlflow_url"],
        }
    )
    if job.get("replay"):
        _show_replay(terminal, job["replay"])
    if job["leaderboard"]:
        terminal.line()
        rows = [
            [one["learner"], one["status"], *(_standing(one, name) for name in HEADLINE), one["note"]]
            for one in job["leaderboard"]
        ]
        terminal.table(["candidate", "status", *HEADLINE, "note"], rows)
    show_scores(terminal, job)


def _standing(candidate: Json, name: str) -> str | None:
    """The chosen one's metric, and for each other its difference from that on the same folds."""
    key, sign = (name, "") if candidate["status"] == "chosen" else (f"{name}_difference", "+")
    if (value := candidate["metrics"].get(key)) is None:
        return None
    return format(value, sign + (".4f" if 0.0001 <= abs(value) < 1e5 or value == 0 else ".3g"))


def _show_replay(terminal: "Terminal", replay: Json) -> None:
    terminal.line()
    (_show_replayed_numbers if "mean_change" in replay else _show_replayed_classes)(terminal, replay)
    terminal.line()
    terminal.line(replay["verdict"])


def _show_replayed_classes(terminal: "Terminal", replay: Json) -> None:
    terminal.line(
        f"It gives another class for {replay['disagreement_rate']:.1%} of {replay['rows']:,} logged rows."
    )
    terminal.table(["served", "replayed", "rows"], [list(change.values()) for change in replay["changes"]])
    if judged := replay["outcomes"]:
        terminal.line()
        rows = [
            ["served", judged["served_accuracy"], judged["served_log_loss"], judged["only_served_right"]],
            ["replayed", judged["accuracy"], judged["log_loss"], judged["only_replayed_right"]],
        ]
        terminal.table([f"on {judged['rows']:,} outcomes", "accuracy", "log_loss", "alone right"], rows)


def _show_replayed_numbers(terminal: "Terminal", replay: Json) -> None:
    terminal.line(
        f"On {replay['rows']:,} logged rows its mean differs by {replay['mean_change']:.4g} on average, and "
        f"by {replay['largest_change']:.4g} at most. Overall it moves by {replay['mean_shift']:+.4g}."
    )
    if judged := replay["outcomes"]:
        terminal.line()
        rows = [["served", *headline(judged["served_metrics"])], ["replayed", *headline(judged["metrics"])]]
        terminal.table([f"on {judged['rows']:,} outcomes", *HEADLINE], rows)


def job_state(job: Json) -> str:
    return f"{job['stage']}, {job['progress']:.0%}" if job["status"] == "running" else str(job["status"])


def show_jobs(terminal: "Terminal", jobs: Sequence[Json]) -> None:
    rows = [
        [job["id"], job["model"], job["version"], job_state(job), minute(job["created_at"])] for job in jobs
    ]
    terminal.table(["id", "model", "version", "status", "submitted"], rows, "There are no jobs.")


def show_dataset(terminal: "Terminal", dataset: Json) -> None:
    terminal.facts({"Dataset": dataset["id"], "File": dataset["filename"], "Rows": dataset["rows"]})
    terminal.line()
    rows = [
        [one["name"], one.get("kind"), one.get("gaps"), one.get("distinct"), _values(one)]
        for one in dataset["columns"]
    ]
    terminal.table(["column", "kind", "gaps", "distinct", "values"], rows)


def show_datasets(terminal: "Terminal", datasets: Sequence[Json]) -> None:
    rows = [
        [one["id"], one["filename"], one["rows"], minute(one["created_at"]), minute(one["expires_at"])]
        for one in datasets
    ]
    terminal.table(["id", "file", "rows", "uploaded", "expires"], rows, "There are no datasets.")


def _values(column: Json) -> str:
    if "min" in column:
        return f"{column['min']} to {column['max']}"
    return ", ".join(
        f"{str(top['value'])[:_LONGEST_VALUE]} ({top['count']})" for top in column.get("top_values", ())
    )


def _count_as_int(value: float, name: str) -> float:
    return int(value) if name in ("arcs", "parameters", "features", "rows") else value
