"""seqlabel as a scikit-learn classifier of texts."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from seqlabel import api
from seqlabel.errors import InputError


class Estimator(ClassifierMixin, BaseEstimator):
    """`Estimator(cell="gru", epochs=5)` takes any setting of `seqlabel.fit`. `model_` is the fitted model."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self._settings)

    def set_params(self, **settings: Any) -> Self:
        self._settings = self._settings | settings
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = column_or_1d(y)
        check_classification_targets(y)
        settings: dict[str, Any] = {"verbose": False, "report": False} | self._settings
        self.model_ = api.fit(X, y, sample_weight=sample_weight, **settings)
        self.classes_ = np.unique(y if sample_weight is None else y[np.asarray(sample_weight) > 0])
        if len(self.model_.classes) != len(self.classes_):
            raise InputError("Some labels differ only in their spelling. Make them equal before fitting.")
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict_proba(X)[:, [self.model_.class_number(label) for label in self.classes_]]

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
