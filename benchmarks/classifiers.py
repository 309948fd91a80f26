"""bnserve's classifier and its peers behind one interface, each given its inputs in the form that it likes.

A contender is made from the whole table of features, of which it takes only the kinds of the columns.
Classes are numbered from zero.
"""

from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bnserve import BayesNetClassifier


class Bnserve:
    def __init__(self, features: pd.DataFrame, learner: str = "auto") -> None:
        self._learner = learner

    def inputs(self, features: pd.DataFrame) -> Any:
        return features if len(features) > 1 else [features.iloc[0].dropna().to_dict()]

    def fit(self, inputs: Any, labels: Any) -> None:
        self.net = BayesNetClassifier(self._learner).fit(inputs, labels).network_
        self._order = np.argsort(self.net.model.labels)

    def posteriors(self, inputs: Any) -> Any:
        return self.net.predict(inputs).posteriors.take(self._order, axis=1)


class LightGbm:
    """Rate 0.05, 10 rows a leaf, L2 1; the rounds are set by early stopping, and then it is refitted."""

    def __init__(self, features: pd.DataFrame) -> None:
        self._categorical = np.flatnonzero(features.dtypes == "category").tolist()

    def inputs(self, features: pd.DataFrame) -> Any:
        return np.column_stack([_numbers(column) for _, column in features.items()])

    def fit(self, inputs: Any, labels: Any) -> None:
        classes = int(labels.max()) + 1
        settings = {"learning_rate": 0.05, "min_data_in_leaf": 10, "lambda_l2": 1, "num_threads": 1}
        settings |= (
            {"objective": "multiclass", "num_class": classes} if classes > 2 else {"objective": "binary"}
        )
        settings |= {"verbose": -1}
        held_out = np.random.default_rng(0).random(len(labels)) < 0.2
        rounds = lightgbm.train(
            settings,
            self._dataset(inputs[~held_out], labels[~held_out]),
            1000,
            [self._dataset(inputs[held_out], labels[held_out])],
            callbacks=[lightgbm.early_stopping(30, verbose=False)],
        ).best_iteration
        self._booster = lightgbm.train(settings, self._dataset(inputs, labels), rounds)

    def posteriors(self, inputs: Any) -> Any:
        found = self._booster.predict(inputs, num_threads=1)
        return found if found.ndim == 2 else np.column_stack([1 - found, found])

    def _dataset(self, inputs: Any, labels: Any) -> lightgbm.Dataset:
        return lightgbm.Dataset(inputs, labels, categorical_feature=self._categorical)


class LightGbmWithGaps(LightGbm):
    """It meets each row whole, and twice more with a share of its cells hidden that is drawn from 0 to 1."""

    def _dataset(self, inputs: Any, labels: Any) -> lightgbm.Dataset:
        rng, copies = np.random.default_rng(1), np.tile(inputs, (2, 1))
        copies[rng.random(copies.shape) < rng.random((len(copies), 1))] = np.nan
        return super()._dataset(np.vstack([inputs, copies]), np.tile(labels, 3))


class CatBoost:
    """With its defaults."""

    def __init__(self, features: pd.DataFrame) -> None:
        self._categorical = np.flatnonzero(features.dtypes == "category").tolist()

    def inputs(self, features: pd.DataFrame) -> Any:
        if not self._categorical:
            return np.asfortranarray(features, np.float32)
        coded = features.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
        return coded if len(coded) > 1 else coded.astype(object).to_numpy()

    def fit(self, inputs: Any, labels: Any) -> None:
        self._model = CatBoostClassifier(verbose=0, thread_count=1, allow_writing_files=False)
        self._model.fit(inputs, labels, cat_features=self._categorical)

    def posteriors(self, inputs: Any) -> Any:
        return self._model.predict_proba(inputs, thread_count=1)


class Logistic:
    """On indicators and standardised numbers. A gap gets the training rows' mean."""

    def __init__(self, features: pd.DataFrame) -> None:
        self._model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=1000))

    def inputs(self, features: pd.DataFrame) -> Any:
        columns = [
            pd.get_dummies(column, dtype=float).mask(column.isna()) if column.dtype == "category" else column
            for _, column in features.items()
        ]
        return np.column_stack(columns).astype(float)

    def fit(self, inputs: Any, labels: Any) -> None:
        self._model.fit(inputs, labels)

    def posteriors(self, inputs: Any) -> Any:
        return self._model.predict_proba(inputs)


def _numbers(column: pd.Series) -> Any:
    values = column.cat.codes.mask(column.isna()) if column.dtype == "category" else column
    return values.to_numpy(float)
