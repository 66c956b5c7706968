"""`Regressor` and `Classifier`: `fit` as scikit-learn estimators."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np

from slopewise.analysis.column_importance import importance_by_column
from slopewise.arrays import Array
from slopewise.errors import InputError, import_extra, listing, require_choice
from slopewise.fitting import fit
from slopewise.losses import NAMED, Loss, as_loss, loss_names
from slopewise.penalties import ElasticNet
from slopewise.readers.columns import library
from slopewise.readers.frames import matrix_names
from slopewise.solve.exact import Exact
from slopewise.spec.roles import OFFSET

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.metrics import accuracy_score, r2_score  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets, type_of_target  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

#: slopewise finds NaN and infinity in its own first pass, which spares a read of X.
_ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}


def _is_frame(X: Any) -> bool:
    return library(X) in ("pandas", "polars", "pyarrow") and len(getattr(X, "shape", ())) == 2


def _are_whole(weights: Any) -> bool:
    values = np.asarray(weights)
    return values.dtype.kind in "iuf" and bool(((values % 1 == 0) & (abs(values) < 1e9)).all())


def _has_nan(X: Any) -> bool:
    return type(X) is np.ndarray and X.dtype.kind == "f" and bool(np.isnan(X).any())


def _as_table(X: Array) -> dict[str, Array]:
    """In a table NaN is a missing value, and in a bare array an error."""
    return dict(zip(matrix_names(X.shape[1]), X.T, strict=True))


class _Estimator(BaseEstimator):  # type: ignore[misc]
    # With metadata routing, an offset goes wherever its rows go. No score is right without it.
    __metadata_request__fit: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    def _fit(self, X: Any, y: Array, loss: str | Loss, weights: Any, **more: Any) -> Self:
        try:
            return self._fit_model(X, y, loss, weights, **more)
        except InputError:
            if self.missing != "auto" or not _has_nan(X):  # a search first would cost a pass
                raise
        return self._fit_model(_as_table(X), y, loss, weights, **more)

    def _fit_model(self, X: Any, y: Array, loss: str | Loss, weights: Any, **more: Any) -> Self:
        penalty = ElasticNet(self.alpha, self.l1_ratio, standardize=self.standardize)
        more |= {"folds": self.folds} if self.alpha == "cv" else {}
        # scikit-learn promises that whole weights are repeats. Errors must not assume so.
        repeats = self.se is None and weights is not None and _are_whole(weights)
        more["counts" if repeats else "weights"] = weights
        self.model_ = fit(
            X, y, loss=loss, penalty=penalty, solver=Exact(self.tol), se=self.se,
            intercept=self.fit_intercept, seed=self.seed, terms=self.terms,
            categorical=self.categorical, missing=self.missing, **more,
        )  # fmt: skip
        self.alpha_ = self.model_.penalty.alpha if self.model_.penalty else 0.0
        self.n_iter_ = max(len(self.model_.history) - 1, 1)
        return self

    def _training(self, X: Any, y: Any, **of_y: Any) -> tuple[Any, Array]:
        """A frame stays as it is, with its names, text, dates and missing values."""
        if not _is_frame(X):
            return validate_data(self, X, y, **of_y, **_ACCEPTED)
        y = validate_data(self, y=y, **of_y)
        return validate_data(self, X, skip_check_array=True), y

    def _checked(self, X: Any, offset: Any) -> Any:
        check_is_fitted(self)
        encoding = self.model_.encoding
        if offset is None and encoding.offset and encoding.offset.name == OFFSET:
            raise InputError(
                "The model was fitted with offset values, so it needs those of the new rows too. "
                "In a search or cross-validation, first call "
                "sklearn.set_config(enable_metadata_routing=True), or keep the offset in X and "
                'pass its name, as in offset="log(exposure)".'
            )
        by_columns = _is_frame(X) and not encoding.is_matrix
        X = validate_data(self, X, reset=False, skip_check_array=by_columns, **_ACCEPTED)
        fitted_on_array = not hasattr(self, "feature_names_in_")
        return _as_table(X) if fitted_on_array and not encoding.is_matrix and _has_nan(X) else X

    @property
    def coef_(self) -> Array:
        """A coefficient for each column of X. It is absent unless each column is one feature, as
        scikit-learn's selectors would otherwise pair coefficients with the wrong columns."""
        encoding = self.model_.encoding
        if not (encoding.is_matrix or self.model_.features == list(encoding.order)):
            raise AttributeError(
                "The features are not the columns of X one for one, so there is no coef_. Use "
                "model_.coef with model_.features, or feature_importances_."
            )
        return self._coefficients

    @property
    def feature_importances_(self) -> Array:
        """For each column of X, the standard deviation of what it adds to the score."""
        return importance_by_column(self.model_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        return tags


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """`loss` is "squared", "absolute", "quantile", "huber", "poisson", "gamma" or "tweedie".

    The other parameters are those of `fit`, `ElasticNet`, `Quantile`, `Huber` and `Tweedie`;
    `alpha` may be "cv". After fitting, `model_` is the slopewise `Model`.
    """

    def __init__(
        self,
        loss: str = "squared",
        *,
        alpha: Any = 0.0,
        l1_ratio: float = 0.0,
        standardize: bool = True,
        quantile: float | None = None,
        delta: float | None = None,
        power: float | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        se: str | None = None,
        folds: int = 5,
        seed: int = 0,
        terms: Any = None,
        categorical: Any = None,
        missing: str = "auto",
    ) -> None:
        self.loss, self.quantile, self.delta, self.power = loss, quantile, delta, power
        self.alpha, self.l1_ratio, self.standardize = alpha, l1_ratio, standardize
        self.fit_intercept, self.tol, self.se = fit_intercept, tol, se
        self.folds, self.seed = folds, seed
        self.terms, self.categorical, self.missing = terms, categorical, missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        require_choice("loss", self.loss, loss_names(classifies=False))
        median = 0.5 if self.loss == "quantile" and self.quantile is None else self.quantile
        loss = as_loss(self.loss, quantile=median, delta=self.delta, power=self.power) or self.loss
        X, y = self._training(X, y, multi_output=True, y_numeric=True)
        self._fit(X, y, loss, sample_weight, offset=offset)
        table: Any = self.model_.parameters.copy()
        self._coefficients, self.intercept_ = (
            (table[:, 1:], table[:, 0]) if y.ndim == 2 else (table[0, 1:], table[0, 0])
        )
        return self

    def predict(self, X: Any, offset: Any = None) -> Array:
        X = self._checked(X, offset)
        return self.model_.predict(X, offset=offset).reshape(-1, *self._coefficients.shape[:-1])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        return r2_score(y, self.predict(X, offset), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss in NAMED and bool(NAMED[self.loss]().domain)
        return tags


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Logistic regression for two classes and softmax for more, unless `loss` names one of them.

    The other parameters are those of `fit` and `ElasticNet`; `alpha` may be "cv". After fitting,
    `model_` is the slopewise `Model`, whose classes are positions in `classes_`.
    """

    def __init__(
        self,
        loss: str = "auto",
        *,
        alpha: Any = 0.0,
        l1_ratio: float = 0.0,
        standardize: bool = True,
        class_weight: Any = None,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        se: str | None = None,
        folds: int = 5,
        seed: int = 0,
        terms: Any = None,
        categorical: Any = None,
        missing: str = "auto",
    ) -> None:
        self.loss, self.class_weight = loss, class_weight
        self.alpha, self.l1_ratio, self.standardize = alpha, l1_ratio, standardize
        self.fit_intercept, self.tol, self.se = fit_intercept, tol, se
        self.folds, self.seed = folds, seed
        self.terms, self.categorical, self.missing = terms, categorical, missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        of_classes = loss_names(classifies=True)
        require_choice("loss", self.loss, ["auto", *of_classes])
        X, y = self._training(X, y)
        labels = np.unique(y)
        if type_of_target(labels[:20]) not in ("binary", "multiclass") or len(labels) > 20:
            check_classification_targets(y)  # which takes longer than many fits
        numbers = np.searchsorted(labels, y)
        weights = self.class_weight
        if isinstance(weights, dict):
            known = set(labels.tolist())
            if set(weights) - known and known - set(weights):  # a fold may simply lack a class
                raise InputError(
                    f"class_weight names {listing(set(weights) - known)}, which y lacks."
                )
            weights = {
                number: weights.get(label, 1.0) for number, label in enumerate(labels.tolist())
            }
        loss = self._loss(numbers, sample_weight)
        self._fit(X, numbers, loss, sample_weight, class_weight=weights, offset=offset)
        self.classes_ = labels[np.array(self.model_.classes)]
        table = self.model_.parameters.copy()
        self._coefficients, self.intercept_ = table[:, 1:], table[:, 0]
        return self

    def _loss(self, numbers: Array, weights: Any) -> str:
        if self.loss != "auto":
            return self.loss
        weights = np.asarray(weights)
        if weights.shape == numbers.shape:  # a class whose rows all have weight 0 is absent
            return "softmax" if len(np.unique(numbers[weights != 0])) > 2 else "logistic"
        return "softmax" if numbers.max() > 1 else "logistic"

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        X = self._checked(X, offset)
        scores = self.model_.scorer.apply(X, np.transpose, offset)
        if len(self.classes_) > 2:
            return scores
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]

    def predict(self, X: Any, offset: Any = None) -> Array:
        scores = self.decision_function(X, offset)
        return self.classes_[
            scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)
        ]

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        return accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight)

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        X = self._checked(X, offset)
        return self.model_.predict_proba(X, offset=offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))
