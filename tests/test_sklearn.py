import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from problems import PENGUINS, draw
from sklearn import config_context, linear_model
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import slopewise as sw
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


def test_a_raw_frame_is_fitted_as_fit_does():
    table = pd.read_csv(PENGUINS).assign(
        day=lambda t: pd.to_datetime(t.year * 10_000 + 101, format="%Y%m%d")
    )
    X, options = (
        table.drop(columns=["species", "year"]),
        {"terms": ["body_mass_g:sex"], "missing": "fill"},
    )
    estimator = Classifier(alpha=0.01, **options).fit(X, table.species)
    expected = sw.fit(X, table.species, penalty=sw.Ridge(0.01), **options)
    assert estimator.model_.features == expected.features
    assert estimator.feature_names_in_.tolist() == list(X)
    assert_allclose(estimator.predict_proba(X), expected.predict_proba(X))
    assert cross_val_score(estimator, pl.DataFrame(X), table.species).min() > 0.9


def test_categorical_columns_of_an_array():
    X = np.array([[1], [2], [3], [1], [2], [3]])
    assert_allclose(
        Regressor(categorical="x").fit(X, [0, 5, 1] * 2).predict(X[:3]), [0, 5, 1], atol=1e-12
    )


@pytest.fixture
def shop():
    """Only "price" and "town" matter. The text and the gaps come first, to shift the features."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"colour": rng.choice(list("rgbyk"), 400), "noise": rng.normal(size=400)})
    X["id"], X["price"] = np.arange(400), rng.normal(size=400)
    X["town"] = rng.choice(["north", "south", "west"], 400)
    X.loc[:80, "noise"] = np.nan
    return X, 3 * X.price + 4 * (X.town == "south") + rng.normal(size=400)


@pytest.mark.parametrize("terms", [None, "auto"])
def test_selectors_get_an_importance_for_each_input_column(shop, terms):
    X, y = shop
    for estimator, target in ((Regressor(terms=terms), y), (Classifier(terms=terms), y > 1)):
        selector = SelectFromModel(estimator).fit(X, target)
        assert list(selector.get_feature_names_out()) == ["price", "town"]
        assert selector.transform(X).shape == (400, 2)


def test_importances_are_the_deviations_of_the_columns_parts(shop):
    X, y = shop
    fitted = Regressor().fit(X, y)
    parts = fitted.model_.explain(X)
    expected = [parts[name].std(ddof=0) if name in parts.columns else 0 for name in X]
    assert_allclose(fitted.feature_importances_, expected, rtol=1e-6)
    with pytest.raises(AttributeError, match=r"model_\.coef"):
        _ = fitted.coef_


def test_a_search_scores_with_the_offset_of_each_fold():
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(300, 2)), rng.normal(size=300)
    y = rng.poisson(np.exp(X[:, 0] / 2 + offset))
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(Regressor("poisson"), {"alpha": [0.0]}, cv=3).fit(X, y, offset=offset)
    first = Regressor("poisson").fit(X[100:], y[100:], offset=offset[100:])
    expected = r2_score(y[:100], first.predict(X[:100], offset=offset[:100]))
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(expected)
    with pytest.raises(sw.InputError, match="enable_metadata_routing"):
        first.score(X[:100], y[:100])
