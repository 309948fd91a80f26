"""Between a model's classes and the labels that a Python user holds."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnserve.core.kernels import UNOBSERVED, Ints
from bnserve.core.model import Model
from bnserve.data.encoding.encoder import Encoder
from bnserve.errors import BnserveError

_UNKNOWN_CLASS = -2


def classes_as_given(model: Model, labels: pd.Series) -> NDArray[Any]:
    """A model keeps its labels as plain text or numbers. These are the user's own, such as dates."""
    classes: list[Any] = list(model.labels)
    if model.target_variable.cuts is not None:
        return np.array(classes, dtype=object)
    kind = labels.cat.categories.dtype if isinstance(labels.dtype, pd.CategoricalDtype) else labels.dtype
    kind = getattr(kind, "numpy_dtype", kind)
    kind = kind if isinstance(kind, np.dtype) and kind.kind in "biufmM" else np.dtype(object)
    if kind.kind in "mMO" and not set(classes).issubset(labels.unique()):
        for position, row in zip(*np.unique(class_positions(model, labels), return_index=True), strict=True):
            if position >= 0:
                classes[position] = labels.iloc[row]
    return np.array(classes, dtype=kind)


def class_positions(model: Model, labels: pd.Series) -> Ints:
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
