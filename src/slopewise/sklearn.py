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

#: For `validate_data`. slopewise finds NaN and infinity in its own first pass, which spares a read.
_ACCEPTED_INPUT: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}
#: Whole weights below this are taken as counts, whose sum then stays exact.
MAX_COUNT = 1e9
#: With more classes than this, scikit-learn may warn that y looks like a regression target.
MAX_UNCHECKED_CLASSES = 20


def _is_frame(X: Any) -> bool:
    is_two_dimensional = len(getattr(X, "shape", ())) == 2
    return library(X) in ("pandas", "polars", "pyarrow") and is_two_dimensional


def _are_counts(weights: Any) -> bool:
    values = np.asarray(weights)
    if values.dtype.kind not in "iuf":
        return False
    is_whole = values % 1 == 0
    return bool((is_whole & (abs(values) < MAX_COUNT)).all())


def _has_nan(X: Any) -> bool:
    return type(X) is np.ndarray and X.dtype.kind == "f" and bool(np.isnan(X).any())


def _as_table(X: Array) -> dict[str, Array]:
    """In a table NaN is a missing value, and in a bare array an error."""
    return dict(zip(matrix_names(X.shape[1]), X.T, strict=True))


def _sorted_labels(y: Array) -> Array:
    """The distinct labels. A target that is not of classes is refused in scikit-learn's words."""
    labels = np.unique(y)
    # scikit-learn's check of all of y takes longer than many fits, so it runs only in doubt.
    if len(labels) > MAX_UNCHECKED_CLASSES or type_of_target(labels) not in (
        "binary",
        "multiclass",
    ):
        check_classification_targets(y)
    return labels


class _Estimator(BaseEstimator):  # type: ignore[misc]
    # With metadata routing, an offset goes wherever its rows go. No score is right without it.
    __metadata_request__fit: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    def _fit(self, X: Any, y: Array, *, sample_weight: Any, **options: Any) -> None:
        """Sets `model_`, `alpha_` and `n_iter_`. `options` are further keywords of `fit`."""
        options |= self._fit_options(sample_weight)
        try:
            model = fit(X, y, **options)
        except InputError:
            # NaN is looked for only after a refusal, since looking first would cost a pass.
            if self.missing != "auto" or not _has_nan(X):
                raise
            model = None
        if model is None:
            model = fit(_as_table(X), y, **options)
        self.model_ = model
        self.alpha_ = model.penalty.alpha if model.penalty else 0.0
        self.n_iter_ = max(len(model.history) - 1, 1)

    def _fit_options(self, sample_weight: Any) -> dict[str, Any]:
        """The parameters that both estimators have, as keywords of `fit`."""
        options = {
            "penalty": ElasticNet(self.alpha, self.l1_ratio, standardize=self.standardize),
            "solver": Exact(self.tol),
            "se": self.se,
            "intercept": self.fit_intercept,
            "seed": self.seed,
            "terms": self.terms,
            "categorical": self.categorical,
            "missing": self.missing,
        }
        if self.alpha == "cv":
            options["folds"] = self.folds
        # scikit-learn promises that whole weights are repeats. Standard errors must not assume so.
        if self.se is None and sample_weight is not None and _are_counts(sample_weight):
            options["counts"] = sample_weight
        else:
            options["weights"] = sample_weight
        return options

    def _validate_training_data(self, X: Any, y: Any, **y_checks: Any) -> tuple[Any, Array]:
        """A frame stays as it is, with its names, text, dates and missing values."""
        if not _is_frame(X):
            return validate_data(self, X, y, **y_checks, **_ACCEPTED_INPUT)
        y = validate_data(self, y=y, **y_checks)
        X = validate_data(self, X, skip_check_array=True)
        return X, y

    def _validate_new_data(self, X: Any, offset: Any) -> Any:
        check_is_fitted(self)
        encoding = self.model_.encoding
        if offset is None and encoding.offset and encoding.offset.name == OFFSET:
            raise InputError(
                "The model was fitted with offset values, so it needs those of the new rows too. "
                "In a search or cross-validation, first call "
                "sklearn.set_config(enable_metadata_routing=True), or keep the offset in X and "
                'pass its name, as in offset="log(exposure)".'
            )
        takes_table = not encoding.is_matrix
        stays_frame = takes_table and _is_frame(X)
        X = validate_data(self, X, reset=False, skip_check_array=stays_frame, **_ACCEPTED_INPUT)
        fitted_on_array = not hasattr(self, "feature_names_in_")
        if fitted_on_array and takes_table and _has_nan(X):
            return _as_table(X)
        return X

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
        self.loss = loss
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.standardize = standardize
        self.quantile = quantile
        self.delta = delta
        self.power = power
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.se = se
        self.folds = folds
        self.seed = seed
        self.terms = terms
        self.categorical = categorical
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        loss = self._choose_loss()
        X, y = self._validate_training_data(X, y, multi_output=True, y_numeric=True)
        self._fit(X, y, loss=loss, sample_weight=sample_weight, offset=offset)
        parameters: Any = self.model_.parameters.copy()
        if y.ndim == 2:
            self.intercept_ = parameters[:, 0]
            self._coefficients = parameters[:, 1:]
        else:
            self.intercept_ = parameters[0, 0]
            self._coefficients = parameters[0, 1:]
        return self

    def _choose_loss(self) -> str | Loss:
        require_choice("loss", self.loss, loss_names(classifies=False))
        quantile = self.quantile
        if self.loss == "quantile" and quantile is None:
            quantile = 0.5
        loss = as_loss(self.loss, quantile=quantile, delta=self.delta, power=self.power)
        return loss or self.loss

    def predict(self, X: Any, offset: Any = None) -> Array:
        X = self._validate_new_data(X, offset)
        predictions = self.model_.predict(X, offset=offset)
        # They take the shape of the training y: (rows,), or (rows, targets) even for one target.
        target_shape = self._coefficients.shape[:-1]
        return predictions.reshape(-1, *target_shape)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        return r2_score(y, self.predict(X, offset), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        if self.loss in NAMED:
            loss = NAMED[self.loss]()
            tags.target_tags.positive_only = bool(loss.domain)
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
        self.loss = loss
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.standardize = standardize
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.se = se
        self.folds = folds
        self.seed = seed
        self.terms = terms
        self.categorical = categorical
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        require_choice("loss", self.loss, ["auto", *loss_names(classifies=True)])
        X, y = self._validate_training_data(X, y)
        labels = _sorted_labels(y)
        class_numbers = np.searchsorted(labels, y)
        self._fit(
            X,
            class_numbers,
            class_weight=self._class_weight_by_number(labels),
            loss=self._choose_loss(class_numbers, sample_weight),
            sample_weight=sample_weight,
            offset=offset,
        )
        self.classes_ = labels[np.array(self.model_.classes)]
        parameters = self.model_.parameters.copy()
        self.intercept_ = parameters[:, 0]
        self._coefficients = parameters[:, 1:]
        return self

    def _class_weight_by_number(self, labels: Array) -> Any:
        """`class_weight`, with each label of a dictionary replaced by its position in `labels`."""
        weights = self.class_weight
        if not isinstance(weights, dict):
            return weights
        present = labels.tolist()
        unknown = set(weights) - set(present)
        unweighted = set(present) - set(weights)
        if unknown and unweighted:  # an unknown label alone may be a class that this fold lacks
            raise InputError(f"class_weight names {listing(unknown)}, which y lacks.")
        return {number: weights.get(label, 1.0) for number, label in enumerate(present)}

    def _choose_loss(self, class_numbers: Array, sample_weight: Any) -> str:
        if self.loss != "auto":
            return self.loss
        weights = np.asarray(sample_weight)
        if weights.shape == class_numbers.shape:  # a class whose rows all have weight 0 is absent
            class_count = len(np.unique(class_numbers[weights != 0]))
        else:
            class_count = class_numbers.max() + 1
        return "softmax" if class_count > 2 else "logistic"

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """A score for each class, or with two classes the log-odds of the second."""
        X = self._validate_new_data(X, offset)
        scores = self.model_.scorer.apply(X, np.transpose, offset=offset)
        if len(self.classes_) > 2:
            return scores
        if scores.shape[1] == 2:  # softmax of two classes
            return scores[:, 1] - scores[:, 0]
        return scores[:, 0]

    def predict(self, X: Any, offset: Any = None) -> Array:
        scores = self.decision_function(X, offset)
        if scores.ndim == 2:
            class_numbers = scores.argmax(axis=1)
        else:
            class_numbers = (scores > 0).astype(int)
        return self.classes_[class_numbers]

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        return accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight)

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        X = self._validate_new_data(X, offset)
        return self.model_.predict_proba(X, offset=offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))
