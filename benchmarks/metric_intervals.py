"""How often 90% intervals of metrics hold the truth, on samples from known networks.

For `evaluate` the model is fixed. For training each sample gets its own model, and the truth is that model's
metric on fresh rows. With groups, each case is measured three times, with half of its cells lost each time.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.data import data_path
from benchmarks.timing import Row
from bnserve import BayesNet, read_network
from bnserve.evaluation.assembly import part_of
from bnserve.evaluation.report.setting import Setting
from bnserve.evaluation.results import HeldOut
from bnserve.functions import train_frame

# Each network's target and event. It is predicted from the nodes that have no child.
TASKS = {"alarm": ("HYPOVOLEMIA", "TRUE"), "hepar2": ("PBC", "present"), "insurance": ("Accident", "Severe")}
SAMPLES = {200: 400, 20_000: 200}
POPULATION = 450_000
FRESH_ROWS = 200_000
Metrics = Mapping[str, float]


def run() -> list[Row]:
    return [row for way in (evaluated, grouped, trained) for size in SAMPLES for row in cover(way, size)]


def cover(way: Callable[..., Iterator[tuple[Metrics, Metrics]]], size: int) -> list[Row]:
    held = defaultdict(list)
    for name, (target, event) in TASKS.items():
        network = read_network(data_path("networks", f"{name}.bif"))
        parents = {parent for parent, _ in network.model.arcs}
        columns = [node for node in network.model.index if node == target or node not in parents]
        population = network.sample(POPULATION)[columns]
        for found, truth in way(population, {"target": target, "positive_class": event}, size):
            for metric in truth:
                if f"{metric}_low" in found:
                    held[metric].append(found[f"{metric}_low"] <= truth[metric] <= found[f"{metric}_high"])
    return [
        Row(f"{way.__name__}, {size:,} rows: {metric}", 100 * np.mean(hits), "%")
        for metric, hits in held.items()
    ]


def evaluated(
    population: pd.DataFrame, settings: Mapping[str, str], size: int
) -> Iterator[tuple[Metrics, Metrics]]:
    setting = fitted(population[:2_000], settings)[0]
    everyone, rng = predicted(setting, population), np.random.default_rng(0)
    truth = metrics_of(everyone, setting)
    for _ in range(SAMPLES[size]):
        yield metrics_of(everyone.take(rng.integers(POPULATION, size=size)), setting), truth


def grouped(
    population: pd.DataFrame, settings: Mapping[str, str], size: int
) -> Iterator[tuple[Metrics, Metrics]]:
    setting, rng = fitted(population[:2_000], settings)[0], np.random.default_rng(0)
    visits = population.iloc[np.arange(POPULATION) // 3]
    lost = (rng.random(visits.shape) < 0.5) & (visits.columns != settings["target"])
    everyone, cases = predicted(setting, visits.mask(lost)), size // 3
    truth = metrics_of(everyone, setting)
    for _ in range(SAMPLES[size]):
        rows = (3 * rng.integers(POPULATION // 3, size=(cases, 1)) + np.arange(3)).ravel()
        yield metrics_of(replace(everyone.take(rows), groups=np.arange(3 * cases) // 3), setting), truth


def trained(
    population: pd.DataFrame, settings: Mapping[str, str], size: int
) -> Iterator[tuple[Metrics, Metrics]]:
    rng = np.random.default_rng(0)
    for _ in range(SAMPLES[size] // 4):
        sample = population.iloc[rng.integers(FRESH_ROWS, POPULATION, size)]
        setting, found = fitted(sample, settings)
        fresh = population[: min(FRESH_ROWS, 100 * size)]
        yield found, metrics_of(predicted(setting, fresh), setting)


def fitted(sample: pd.DataFrame, settings: Mapping[str, str]) -> tuple[Setting, Metrics]:
    evaluation = {"interval": 0.9, "copies": "apart"}
    result = train_frame(sample, {**settings, "learner": "tan", "evaluation": evaluation}, 1)
    event = result.model.target_variable.states.index(settings["positive_class"])
    return Setting(result.model, 0.9, event), result.validation.overall.metrics


def predicted(setting: Setting, rows: pd.DataFrame) -> HeldOut:
    model, places = setting.model, np.arange(len(rows))
    found = BayesNet(model).predict(rows)
    truth = pd.Categorical(rows[model.target], model.target_variable.states).codes.astype(np.int64)
    return HeldOut(places, truth, found.posteriors, found.choices, 0 * places).take(truth >= 0)


def metrics_of(held_out: HeldOut, setting: Setting) -> Metrics:
    return part_of("all", held_out, setting).metrics
