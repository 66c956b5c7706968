import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import draw
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from slopewise.sklearn import Classifier, Regressor


@parametrize_with_checks(
    [Regressor(), Regressor(alpha=0.01, l1_ratio=0.5), Classifier(), Classifier(alpha=0.01)]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_a_search_and_a_pickle():
    X, y = draw("softmax")
    labels = np.array(["a", "A", "b"])[y]
    search = GridSearchCV(
        make_pipeline(PolynomialFeatures(), Classifier()), {"classifier__alpha": [0.01, 100]}
    ).fit(X, labels)
    assert search.best_params_ == {"classifier__alpha": 0.01}
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()
    assert search.classes_.tolist() == ["A", "a", "b"]


@pytest.mark.parametrize(
    ("loss", "theirs", "ours"),
    [
        (
            "logistic",
            linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12),
            Classifier(alpha=1 / (0.5 * 200)),
        ),
        (
            "softmax",
            linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12),
            Classifier(alpha=1 / (0.5 * 200)),
        ),
        ("squared", linear_model.Ridge(30), Regressor(alpha=30 / 200)),
        (
            "poisson",
            linear_model.PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12),
            Regressor("poisson", alpha=0.1),
        ),
        (
            "squared",
            linear_model.QuantileRegressor(quantile=0.31, alpha=0),
            Regressor("quantile", quantile=0.31),
        ),
    ],
)
def test_the_documented_conversions(loss, theirs, ours):
    X, y = draw(loss)
    assert_allclose(
        ours.set_params(standardize=False).fit(X, y).coef_, theirs.fit(X, y).coef_, rtol=1e-6
    )
