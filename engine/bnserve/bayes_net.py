"""A model that is ready to answer: the one object behind Python, HTTP and the command line."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import pandas as pd

from bnserve.core.allowance import Allowance
from bnserve.core.model import Model
from bnserve.data.encoding.encoder import Data, GapRule
from bnserve.drawing.svg import network_svg
from bnserve.drawing.tornado import ChartedDecisionSensitivity, ChartedSensitivity
from bnserve.errors import LimitError
from bnserve.inference.amounts import Points
from bnserve.inference.footprint import compiled_bytes
from bnserve.inference.influence.advice import Advice, decide
from bnserve.inference.influence.diagram import Diagram
from bnserve.inference.influence.information import InformationValue, value_of_information
from bnserve.inference.influence.sensitivity import decision_sensitivity
from bnserve.inference.intervals.credible import Intervals
from bnserve.inference.mixture import Mixture
from bnserve.inference.prediction import Predictions, Predictor
from bnserve.inference.questions import description, queries
from bnserve.inference.questions.cases import CaseReader, Likelihoods, Row
from bnserve.inference.questions.effects import Effect, effect
from bnserve.inference.questions.explanation import Explainer, Explanation, NumberExplanation
from bnserve.inference.questions.imputation import Imputer
from bnserve.inference.questions.most_probable import MostProbable, most_probable
from bnserve.inference.questions.next_test import Adviser, NextTests
from bnserve.inference.questions.number_tests import NumberTests
from bnserve.inference.questions.sampling import sample
from bnserve.inference.sensitivity.analysis import sensitivity
from bnserve.monitoring.drift import Drift, DriftMonitor


class BayesNet:
    """Answers questions of a model, which it compiles on first use, once. Safe to share between threads.

    `read_network` and `learn_network` give one, and a fitted classifier has one as `network_`. Any method
    raises `BnserveError` for an unknown node or state, or for evidence that is impossible.

    Args:
        model: The frozen model, which is kept as `model`.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def __reduce__(self) -> tuple[type["BayesNet"], tuple[Model]]:
        return BayesNet, (self.model,)

    def __repr__(self) -> str:
        model = self.model
        return f"<BayesNet: {len(model.variables)} nodes, learner {model.learner!r}, target {model.target!r}>"

    def _repr_svg_(self) -> str:
        return network_svg(self.describe())

    def predict(
        self,
        rows: Data,
        *,
        gaps: GapRule = "model",
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
        class_prior: Mapping[Any, float] | None = None,
        interval: float | None = None,
        reasons: int = 0,
        rarity: bool = False,
        quantiles: Points | None = None,
        above: Points | None = None,
    ) -> Predictions:
        """Each row's class and posterior, or its mean and quantiles. Whatever is unobserved is summed out.

        Args:
            rows: A table, or a list of rows.
            gaps: With "unknown", every empty cell is summed out.
            costs: `costs[true][predicted]`. The class is then the one of least expected cost.
            class_prior: Each class's share of a population unlike the training rows.
            interval: The level of a credible interval for each posterior, such as 0.9.
            reasons: How many features to name for each row: those that moved its odds or its mean the most.
            rarity: Whether to tell how unusual each row is.
            quantiles: For a numeric target, their levels, from 0 to 1. By default 0.05, 0.5 and 0.95.
            above: For a numeric target, limits. The answer has the chance of more than each.

        Raises:
            BnserveError: A row cannot be read or is impossible, the model has no counts for an interval,
                or an option is for the other kind of target.
        """
        return self._predictor.predict(
            rows, gaps, costs, _as_mapping(class_prior), interval, reasons, rarity, quantiles, above
        )

    def query(
        self,
        evidence: Row | None = None,
        likelihoods: Likelihoods | None = None,
        targets: Iterable[str] | None = None,
        *,
        do: Row | None = None,
        joint: Iterable[str] | None = None,
        interval: float | None = None,
        quantiles: Points | None = None,
        above: Points | None = None,
    ) -> queries.Answer:
        """The posteriors of the targets, or of every node, and log P(evidence).

        Args:
            evidence: A state, or a number, for each node that is observed.
            likelihoods: For some nodes, how probable an observation would be in each state.
            targets: The nodes to answer for.
            do: A state for each node that is set, as an experiment would set it.
            joint: Nodes whose posterior is wanted together.
            interval: The level of a credible interval for each posterior, such as 0.9.
            quantiles: The levels for each numeric node, as in `predict`; and so are the limits in `above`.
        """
        asked = self._interval_request(interval)
        return queries.query(
            self._mixture, self._reader, evidence, likelihoods, targets, do, joint, asked, quantiles, above
        )

    def query_batch(
        self,
        cases: Sequence[Mapping[str, Any]],
        targets: Iterable[str] | None = None,
        *,
        do: Row | None = None,
        interval: float | None = None,
        quantiles: Points | None = None,
        above: Points | None = None,
    ) -> list[queries.Answer]:
        """An answer for each case, which is `{"evidence": ..., "likelihoods": ...}` with either optional.

        The other parameters are those of `query`, and hold for every case.
        """
        return queries.query_batch(
            self._mixture,
            self._reader,
            cases,
            targets,
            do,
            self._interval_request(interval),
            quantiles,
            above,
        )

    def most_probable(
        self,
        evidence: Row | None = None,
        likelihoods: Likelihoods | None = None,
        targets: Iterable[str] | None = None,
        *,
        do: Row | None = None,
    ) -> MostProbable:
        """The best joint state of all the unobserved nodes; or of the targets, with the rest summed out.

        The parameters are those of `query`.
        """
        reader = self._reader
        nodes = [] if targets is None else reader.nodes(targets)
        return most_probable(self._mixture, reader.one(evidence, likelihoods), nodes, reader.settings(do))

    def effect(
        self,
        treatment: str,
        outcome: str,
        evidence: Row | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        baseline: Any = None,
        quantiles: Points | None = None,
        above: Points | None = None,
    ) -> Effect:
        """The outcome's posterior if the treatment is set to each of its states, and the differences.

        Args:
            treatment: The node that is set.
            outcome: The node that is asked about.
            evidence: What is known of the case, as in `query`.
            likelihoods: As in `query`.
            baseline: The treatment's state that the others are compared with. By default, its first.
            quantiles: For a numeric outcome, as in `predict`; and so is `above`.

        Raises:
            BnserveError: The model's arcs are not causal, or they and its data leave the effect open.
        """
        case = self._reader.one(evidence, likelihoods)
        return effect(self._mixture, self._reader, treatment, outcome, case, baseline, quantiles, above)

    def sensitivity(
        self,
        target: str,
        state: Any,
        evidence: Row | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        do: Row | None = None,
        goal: float | None = None,
        spread: float = 0.1,
        limit: int = 20,
    ) -> ChartedSensitivity:
        """The table entries that move a posterior, the most influential first, and their tornado chart.

        Args:
            target: The node whose posterior is in question.
            state: Its state, or a number.
            evidence: As in `query`; and so are `likelihoods` and `do`.
            goal: A posterior to reach. The answer then has the `changes` of one entry that would.
            spread: How far each entry is lowered and raised.
            limit: The most parameters, and the most changes, to list.

        Raises:
            BnserveError: The model has several networks, or the case is too wide for exact inference.
        """
        case, settings = self._reader.one(evidence, likelihoods), self._reader.settings(do)
        found = sensitivity(self._mixture, self._reader, target, state, case, settings, goal, spread, limit)
        return ChartedSensitivity(**vars(found))

    def sample(
        self,
        rows: int,
        evidence: Row | None = None,
        seed: int = 0,
        likelihoods: Likelihoods | None = None,
        *,
        do: Row | None = None,
        numbers: bool = False,
    ) -> pd.DataFrame:
        """Rows of states drawn given the evidence. The frame's `attrs` hold `exact` and `warnings`.

        Args:
            rows: How many to draw.
            evidence: As in `query`; and so are `likelihoods` and `do`.
            seed: The same seed gives the same rows.
            numbers: Whether a numeric node gives a number from within its bin, and not the bin's name.
        """
        return sample(self._mixture, self._reader, rows, seed, evidence, likelihoods, do, numbers)

    def explain(
        self, row: Row, *, gaps: GapRule = "model", label: Any = None
    ) -> Explanation | NumberExplanation:
        """What each observed feature does to the odds of a class or to the mean, and how unusual the row is.

        Args:
            row: The features' values, read as `predict` reads them.
            gaps: As in `predict`.
            label: The class to speak for. By default, the predicted one.
        """
        return self._explainer.explain(_as_mapping(row), gaps, label)

    def impute(self, rows: Data) -> pd.DataFrame:
        """The table with its gaps filled, and then a `probability_NAME` for each column that could have some.

        A gap gets its likeliest state, or its median number, given the rest of its row.
        """
        return self.imputer.frame(rows)

    def next_test(
        self,
        row: Row,
        targets: Iterable[str] | None = None,
        costs: Mapping[str, float] | None = None,
        *,
        gaps: GapRule = "model",
    ) -> NextTests | NumberTests:
        """The unobserved features, ranked by expected information about the targets per unit of cost.

        For a numeric target they are ranked by how far they would cut its error, in its own units.

        Args:
            row: What is known so far.
            targets: The nodes to learn about. By default, the target, or those that the file marks.
            costs: A positive number for each test. One that is not listed costs 1.
            gaps: As in `predict`.
        """
        return self._adviser.next_test(_as_mapping(row), targets, _as_mapping(costs), gaps)

    def decide(self, evidence: Row | None = None, likelihoods: Likelihoods | None = None) -> Advice:
        """An influence diagram's best policies, their expected utility, and that of each option.

        Args:
            evidence: What is known before any open decision is made, and the decisions that are made.
            likelihoods: As in `query`.

        Raises:
            BnserveError: The model has no utilities, or the evidence depends on a decision that is open.
        """
        return decide(self._diagram, self._reader.one(evidence, likelihoods))

    def value_of_information(
        self,
        nodes: Iterable[str] | None = None,
        evidence: Row | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        before: str | None = None,
    ) -> InformationValue:
        """What knowing each of some chance nodes would add to an influence diagram's expected utility.

        Args:
            nodes: What might be found out. By default, each chance node that is not observed.
            evidence: As in `decide`; and so are `likelihoods`.
            before: The first decision at which it would be known. By default, as early as it can be.
        """
        diagram, reader = self._diagram, self._reader
        asked = [] if nodes is None else reader.nodes(nodes, "The nodes")
        decision = None if before is None else reader.node(before)
        return value_of_information(diagram, reader.one(evidence, likelihoods), asked, decision)

    def decision_sensitivity(
        self,
        decision: str | None = None,
        evidence: Row | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        spread: float = 0.1,
        limit: int = 20,
    ) -> ChartedDecisionSensitivity:
        """The table entries that move the lead of the best choice, and the changes that would flip it.

        Args:
            decision: The decision in question. By default, the first that is open.
            evidence: As in `decide`; and so are `likelihoods`. It must have all that the decision observes.
            spread: How far each entry is lowered and raised.
            limit: The most parameters, and the most flips of each kind, to list.
        """
        diagram, reader = self._diagram, self._reader
        node = None if decision is None else reader.node(decision)
        found = decision_sensitivity(diagram, reader.one(evidence, likelihoods), node, spread, limit)
        return ChartedDecisionSensitivity(**vars(found))

    def drift(self, rows: Data) -> Drift:
        """How these rows differ from those of training, and the accuracy or the error to expect on them."""
        return self.drift_of_blocks([rows])

    def drift_of_blocks(self, blocks: Iterable[Data]) -> Drift:
        """The same for a table that comes in parts."""
        return self.monitor.of_blocks(blocks, None if self.model.target is None else self._predictor)

    def describe(self) -> description.Description:
        """The nodes and their bins, the arcs and their strengths, and the target's Markov blanket."""
        return self._description

    def table(self, node: str, member: int | None = None) -> description.Table:
        """A node's table in one network: by default, the heaviest that has the node."""
        if utility := next((one for one in self.model.utilities if one.name == node), None):
            return description.utility_table(self.model, utility)
        return description.table(self.model, self.model.variables[self._reader.node(node)].name, member)

    def warm(self) -> None:
        """Compile now what `predict` needs, or what `query` needs if there is no target."""
        with Allowance():  # later callers need this too, so the allowance of the first does not cut it short
            if self.model.is_diagram:
                with suppress(LimitError):  # evidence may yet bring it within the limits
                    self.query_batch([])
            elif self.model.target is None:
                self.query_batch([])
            else:
                self.predict([{}])

    @cached_property
    def nbytes(self) -> int:
        """About how much memory this holds once every kind of question has been asked."""
        return compiled_bytes(self.model)

    @cached_property
    def monitor(self) -> DriftMonitor:
        return DriftMonitor(self.model)

    @cached_property
    def imputer(self) -> Imputer:
        return Imputer(self._unplanned)

    def _interval_request(self, level: float | None) -> queries.IntervalRequest | None:
        return None if level is None else queries.IntervalRequest(self._intervals, level)

    @cached_property
    def _intervals(self) -> Intervals:
        return Intervals(self._mixture) if self.model.target is None else self._predictor.intervals

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.model)

    @cached_property
    def _mixture(self) -> Mixture:
        """In an influence diagram, the decisions follow their best policies."""
        return Mixture(self._diagram.followed()) if self.model.utilities else self._unplanned

    @cached_property
    def _diagram(self) -> Diagram:
        return Diagram(self.model)

    @cached_property
    def _unplanned(self) -> Mixture:
        """The model as it is stored, where any decision may be made in any way."""
        # On a wide network `predict` needs the junction trees too, and they are compiled once for both.
        return Mixture(self.model) if self.model.target is None else self._predictor.mixture

    @cached_property
    def _reader(self) -> CaseReader:
        return CaseReader(self.model)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._predictor, self._mixture)

    @cached_property
    def _adviser(self) -> Adviser:
        return Adviser(self._mixture, self._reader, self._predictor if self.model.numeric_target else None)

    @cached_property
    def _description(self) -> description.Description:
        return description.describe(self._unplanned)


def _as_mapping(given: Any) -> Any:
    """A Series, such as one row of a DataFrame, stands for the mapping of its index to its values."""
    return given.to_dict() if isinstance(given, pd.Series) else given
