"""The scikit-learn classifier and regressor."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from bnserve.bayes_net import BayesNet
from bnserve.core.kernels import UNOBSERVED, Floats, Ints
from bnserve.core.model import Model
from bnserve.core.notices import in_words
from bnserve.data.blocks import columns_of
from bnserve.data.cells.converting import arrow_table
from bnserve.data.cells.lookup import narrowed
from bnserve.data.encoding.encoder import Encoder
from bnserve.data.encoding.numbers import target_numbers
from bnserve.data.schema.coding import check_names
from bnserve.errors import BnserveError, warn
from bnserve.evaluation.kinds import CLASS, NUMBER, TargetKind
from bnserve.evaluation.labelled import held_out_batch
from bnserve.functions import train_frame
from bnserve.inference.amounts import DEFAULT_QUANTILES
from bnserve.inference.prediction import Predictions
from bnserve.learning.validation.on_table import Provenance

_UNKNOWN_CLASS = -2


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """What both share: reading X, training, and what a fitted one knows."""

    def __init__(
        self,
        learner: str = "auto",
        options: Mapping[str, Any] | None = None,
        *,
        columns: Mapping[str, Mapping[str, Any]] | None = None,
        gaps: str = "unknown",
        weight: Any = None,
        half_life: float | None = None,
        intervention: Any = None,
        discretizer: str = "mdl",
        bins: int = 5,
        evaluation: Mapping[str, Any] | None = None,
        seed: int | None = 1,
        max_seconds: float | None = None,
        n_jobs: int | None = 1,
    ) -> None:
        self.learner = learner
        self.options = options
        self.columns = columns
        self.gaps = gaps
        self.weight = weight
        self.half_life = half_life
        self.intervention = intervention
        self.discretizer = discretizer
        self.bins = bins
        self.evaluation = evaluation
        self.seed = seed
        self.max_seconds = max_seconds
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        """In a notebook, a fitted model shows its network below scikit-learn's own summary."""
        bundle: dict[str, str] = super()._repr_mimebundle_(**kwargs)
        if "text/html" in bundle and hasattr(self, "network_"):
            bundle["text/html"] += self.network_._repr_svg_()
        return bundle

    def _train(self, X: Any, y: Any, sample_weight: Any, kind: TargetKind[Any]) -> pd.Series:
        """Sets the attributes that both have, and gives y as a Series."""
        if y is None:
            raise BnserveError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        frame, labels = self._training_frame(X), _as_series(y)
        check_consistent_length(range(len(frame)), labels)
        given_names = {
            str(name): name
            for name in (frame.columns.tolist() if isinstance(frame, pd.DataFrame) else frame.column_names)
        }
        self._columns = list(given_names)
        unnamed = "target" if kind is NUMBER else "class"
        target = _unused_name(labels.name if isinstance(labels.name, str) else unnamed, given_names)
        settings = {name: value for name, value in self.get_params(deep=False).items() if name != "n_jobs"}
        added = {target: labels.array}
        if sample_weight is not None:
            if self.weight is not None:
                raise BnserveError("Give either sample_weight or the column weight, not both.")
            settings["weight"] = _unused_name("sample_weight", [*given_names, target])
            added[settings["weight"]] = _as_weights(sample_weight, len(frame))
        table = frame.assign(**added) if isinstance(frame, pd.DataFrame) else {**columns_of(frame), **added}
        trained = train_frame(table, {**settings, "target": target}, self.n_jobs, kind=kind)

        self.network_ = BayesNet(trained.model)
        self.selected_features_ = [given_names.get(name, name) for name in trained.model.features]
        self.learner_, self.leaderboard_ = trained.model.learner, list(trained.leaderboard)
        self.metrics_, self.warnings_ = dict(trained.scores.metrics), list(in_words(trained.warnings))
        self.validation_, self.held_out_ = trained.validation, None
        if trained.held_out is not None:
            self.held_out_ = held_out_batch(trained.held_out, trained.model).to_pandas()
        report = None if trained.validation is None else vars(trained.validation)
        self.provenance_ = Provenance.of(report, trained.regression, self.columns)
        warn(trained.warnings, depth=2)
        return labels

    def _predict(self, X: Any, **asked: Any) -> Predictions:
        check_is_fitted(self, "network_")
        if hasattr(self, "feature_names_in_") and (table := arrow_table(X)) is not None:
            X = table
        elif not isinstance(X, pd.DataFrame):
            X = X if _is_records(X) else pd.DataFrame(self._array(X), columns=self._columns, copy=False)
        elif not hasattr(self, "feature_names_in_") and self._columns[0] == "x0":
            X = pd.DataFrame(self._array(X.to_numpy()), columns=self._columns, copy=False)
        predictions = self.network_.predict(X, **asked)
        warn(predictions.notices, depth=2)
        return predictions

    def _training_frame(self, X: Any) -> pd.DataFrame | pa.Table:
        if (table := arrow_table(X)) is not None:
            check_names(table.column_names, {}, None)
            self.feature_names_in_, self.n_features_in_ = (
                np.array(table.column_names, object),
                table.num_columns,
            )
            return table
        if not (isinstance(X, pd.DataFrame) or _is_records(X)):
            array = self._array(X, reset=True)
            return pd.DataFrame(array, columns=[f"x{place}" for place in range(array.shape[1])], copy=False)
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
        names = frame.columns.tolist()
        check_names(list(map(str, names)), {}, None)
        if isinstance(frame.columns, pd.MultiIndex):
            frame = frame.set_axis(frame.columns.to_flat_index(), axis=1)
        # scikit-learn keeps names only if all are text, and refuses a mixture.
        mixed = len({isinstance(name, str) for name in names}) > 1
        validate_data(self, frame.rename(columns=str) if mixed else frame, skip_check_array=True)
        return frame

    def _array(self, X: Any, reset: bool = False) -> Any:
        if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple):
            # numpy would turn the numbers of a row that also has text into text.
            X = pd.DataFrame(list(X)).to_numpy()
        # The columns of a row-major matrix are gathered far sooner from bytes.
        return narrowed(validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False))


class BayesNetClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A discrete Bayesian-network classifier that sums out missing inputs.

    `category`, text and boolean columns are categorical, and number columns are numeric. DataFrames are
    matched by name and may lack columns; arrays must have them all.

    Args:
        learner: The way to learn, such as "tan". "auto" compares several, and keeps the best.
        options: The learner's options, such as `{"k": 2}` for "kdb".
        columns: How columns are read, by name: `{"zip": {"kind": "categorical"}, "age": {"cuts": [65]}}`.
        gaps: With "unknown", an empty cell is summed out. With "learn", it is a state of its own in the
            columns whose gaps tell the classes apart.
        weight: A column of X that holds weights or counts, and is no feature. A weight of n counts as n rows.
        half_life: With a `time` in `evaluation`, a row this much older weighs half. For dates, in days.
        intervention: A column of X that names the column which each row's experiment set, if any.
        discretizer: How numbers are binned: "mdl" by the class, or "quantile" or "uniform".
        bins: The bins of a column, for "quantile" and "uniform".
        evaluation: How rows are held out, by `folds` or `holdout`, `group`, `time` and `copies`, and what is
            reported: `subgroups` and `interval`. With None the model is not evaluated; `{}` gives five folds.
        costs: `costs[true class][predicted class]`. An unlisted mistake costs 1. In place of a
            predicted class it may name an action, such as "refer", which `predict` then may answer.
        positive_class: The class that the report's curves, and a `sensitivity`, are about.
        sensitivity: The share of that class to find. The threshold is set on held-out rows.
        seed: The random seed. None draws one.
        max_seconds: Searches return their best so far after this long.
        n_jobs: The number of threads, or -1 for all. It does not change the model.

    Attributes:
        classes_: The labels, as they were given.
        selected_features_: The columns that the model uses.
        network_: The model as a `BayesNet`, which answers queries and explains.
        learner_: The learner that made the model.
        leaderboard_: The candidates that "auto" compared.
        metrics_: The model's size and, with an `evaluation`, its scores on held-out rows.
        validation_: With an `evaluation`, its report: intervals, curves, breakdowns and baselines. Else None.
        held_out_: With an `evaluation`, a DataFrame of the held-out rows' predictions. Else None.
        warnings_: What `fit` warned of.
    """

    def __init__(
        self,
        learner: str = "auto",
        options: Mapping[str, Any] | None = None,
        *,
        columns: Mapping[str, Mapping[str, Any]] | None = None,
        gaps: str = "unknown",
        weight: Any = None,
        half_life: float | None = None,
        intervention: Any = None,
        discretizer: str = "mdl",
        bins: int = 5,
        evaluation: Mapping[str, Any] | None = None,
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
        positive_class: Any = None,
        sensitivity: float | None = None,
        seed: int | None = 1,
        max_seconds: float | None = None,
        n_jobs: int | None = 1,
    ) -> None:
        self.learner = learner
        self.options = options
        self.columns = columns
        self.gaps = gaps
        self.weight = weight
        self.half_life = half_life
        self.intervention = intervention
        self.discretizer = discretizer
        self.bins = bins
        self.evaluation = evaluation
        self.costs = costs
        self.positive_class = positive_class
        self.sensitivity = sensitivity
        self.seed = seed
        self.max_seconds = max_seconds
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "BayesNetClassifier":
        """Learn the model.

        Args:
            X: A DataFrame, an array or a list of rows. It may have gaps.
            y: Each row's class. A row with none is left out.
            sample_weight: Each row's weight, in place of a `weight` column. A weight of n counts as n rows.

        Raises:
            BnserveError: A parameter is wrong, or the table cannot be learnt from.
        """
        labels = self._train(X, y, sample_weight, CLASS)
        classes = _classes_as_given(self.network_.model, labels)
        self._order = np.argsort(classes) if len(set(map(type, classes))) == 1 else np.arange(len(classes))
        self.classes_ = classes[self._order]
        return self

    def predict_proba(self, X: Any) -> Floats:
        """`posterior[row, class]`, in the order of `classes_`."""
        return np.asarray(self._predict(X).posteriors.take(self._order, axis=1))

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class, or the class or action that the model's costs call for."""
        found = self._predict(X)
        answers = self.classes_[np.argsort(self._order)]
        if found.actions:
            answers = np.array([*answers.tolist(), *found.actions], object)
        return np.asarray(answers[found.decisions])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, with `y` read as in `fit`: it is binned alike, and rows with no class are left out."""
        choices, labels = self._predict(X).choices, _as_series(y)
        check_consistent_length(choices, labels, sample_weight)
        truth = _class_positions(self.network_.model, labels)
        scored = truth != UNOBSERVED
        if not scored.any():
            raise BnserveError("No row has a class, so there is nothing to score.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[scored]
        return float(np.average((choices == truth)[scored], weights=weights))


class BayesNetRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Predicts a number's whole distribution, and sums out missing inputs.

    It reads X as `BayesNetClassifier` does. It has the same parameters and attributes, less those that are
    about classes: `costs`, `positive_class`, `sensitivity` and `classes_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "BayesNetRegressor":
        """Learn the model.

        Args:
            X: A DataFrame, an array or a list of rows. It may have gaps.
            y: Each row's number. A row with none is left out.
            sample_weight: Each row's weight, in place of a `weight` column. A weight of n counts as n rows.

        Raises:
            BnserveError: A parameter is wrong, or y is constant or holds text or an infinity.
        """
        self._train(X, y, sample_weight, NUMBER)
        return self

    def predict(self, X: Any) -> Floats:
        """Each row's mean."""
        return self._predict(X, quantiles=()).mean

    def predict_quantiles(self, X: Any, quantiles: Sequence[float] = DEFAULT_QUANTILES) -> Floats:
        """`[row, quantile]`, for levels from 0 to 1."""
        return self._predict(X, quantiles=quantiles).quantiles

    def predict_above(self, X: Any, limits: Sequence[float]) -> Floats:
        """`[row, limit]`: the chance that the target is more than each limit."""
        return self._predict(X, quantiles=(), above=limits).above

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², with `y` read as in `fit`: rows with no number are left out."""
        means, given, model = self._predict(X, quantiles=()).mean, _as_series(y), self.network_.model
        check_consistent_length(means, given, sample_weight)
        truth = target_numbers(model, given.to_frame(model.target))
        if not (scored := ~np.isnan(truth)).any():
            raise BnserveError("No row has a number, so there is nothing to score.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[scored]
        return float(r2_score(truth[scored], means[scored], sample_weight=weights))


def _unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _as_weights(sample_weight: Any, rows: int) -> Floats:
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError):
        raise BnserveError("sample_weight must hold numbers.") from None
    if weights.shape not in ((), (rows,)):
        raise BnserveError(
            f"sample_weight needs one number for each of {rows:,} rows, but has the shape {weights.shape}."
        )
    return np.broadcast_to(weights, rows).copy()


def _is_records(X: Any) -> bool:
    return isinstance(X, list) and bool(X) and isinstance(X[0], Mapping)


def _as_series(y: Any) -> pd.Series:
    if isinstance(y, pd.Series):
        return y
    # numpy would turn a NaN among text into the class "nan".
    flat_list = isinstance(y, list | tuple) and np.ndim(y) == 1
    return pd.Series(y if flat_list else column_or_1d(y, warn=True))


def _classes_as_given(model: Model, labels: pd.Series) -> NDArray[Any]:
    """A model keeps its labels as plain text or numbers. These are the user's own, such as dates."""
    classes: list[Any] = list(model.labels)
    if model.target_variable.cuts is not None:
        return np.array(classes, dtype=object)
    values = labels.dtype.categories if isinstance(labels.dtype, pd.CategoricalDtype) else labels
    kind = getattr(values.dtype, "numpy_dtype", values.dtype)
    kind = kind if isinstance(kind, np.dtype) and kind.kind in "biufmM" else np.dtype(object)
    if kind.kind in "mMO" and not set(classes).issubset(values.unique().tolist()):
        for position, row in zip(*np.unique(_class_positions(model, labels), return_index=True), strict=True):
            if position >= 0:
                classes[position] = labels.iloc[row]
    return np.array(classes, dtype=kind)


def _class_positions(model: Model, labels: pd.Series) -> Ints:
    """Each label's position in the model's labels; UNOBSERVED for a gap, or else _UNKNOWN_CLASS."""
    reader = Encoder(model.columns, (model.target_variable,))
    positions = reader.encode(labels.to_frame(model.target)).codes[0].astype(np.int64)
    unmatched = labels[positions < 0]
    unknown = [label for label in unmatched.unique() if not _is_gap(reader, label)]
    positions[positions < 0] = np.where(unmatched.isin(unknown), _UNKNOWN_CLASS, UNOBSERVED)
    return np.asarray(positions)


def _is_gap(reader: Encoder, label: Any) -> bool:
    try:
        return reader.state_of(0, label) == UNOBSERVED
    except BnserveError:
        return False
