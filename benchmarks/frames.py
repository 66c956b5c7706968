"""Small calls on pandas frames, beside a peer that is given the same frame."""

import numpy as np
import pandas as pd
import synthetic
from harness import Contest
from sklearn.linear_model import LinearRegression, Ridge

import slopewise as sw


def frame(rows, width):
    X, y = synthetic.problem("squared", rows, width)
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(width)]), y


def predict(rows, width, trained_on, calls):
    """The model has seen only the first rows, so later ones pass its ranges."""
    X, y = frame(max(rows, trained_on), width)
    training = X[:trained_on], y[:trained_on]
    model, peer = sw.fit(*training, penalty=sw.Ridge(0.1)), Ridge().fit(*training)
    X = X[:rows]
    return Contest(
        lambda: model.predict(X), {"scikit-learn": [lambda: peer.predict(X)]}, calls=calls
    )


def ridge(rows, width):
    """On raw columns, so that the peer needs no scaler."""
    X, y = frame(rows, width)
    penalty, peer = sw.Ridge(0.1, standardize=False), Ridge(0.1 * rows)
    np.testing.assert_allclose(sw.fit(X, y, penalty=penalty).coef, peer.fit(X, y).coef_, 1e-5, 1e-9)
    return Contest(
        lambda: sw.fit(X, y, penalty=penalty), {"scikit-learn": [lambda: peer.fit(X, y)]}, calls=10
    )


def least_squares(rows, width):
    X, y = frame(rows, width)
    np.testing.assert_allclose(sw.fit(X, y).coef, LinearRegression().fit(X, y).coef_, 1e-6)
    peers = {"scikit-learn": [lambda: LinearRegression().fit(X, y)]}
    return Contest(lambda: sw.fit(X, y, se=None), peers, calls=100)


def formula(rows):
    from statsmodels.formula.api import ols

    X, y = frame(rows, 4)
    table = X.assign(g=np.random.default_rng(0).choice(list("abcd"), rows), y=y)
    text = "y ~ x0 + x1 + x2 + x3 + g"

    def peer():
        return ols(text, table).fit(cov_type="HC3").pvalues

    errors = ols(text, table).fit(cov_type="HC3").bse[["x0", "x1", "x2", "x3"]]
    np.testing.assert_allclose(sw.fit(table, formula=text, se="HC3").std_err[:4], errors)
    return Contest(
        lambda: sw.fit(table, formula=text, se="HC3").p_values, {"statsmodels": [peer]}, calls=30
    )


CONTESTS = {
    "frame-predict": (
        "Predict on a frame of 200,000 × 20",
        1,
        lambda: predict(200_000, 20, 1000, 5),
    ),
    "frame-predict-wide": (
        "Predict on a frame of 150 × 800",
        3,
        lambda: predict(150, 800, 150, 30),
    ),
    "frame-predict-row": ("Predict on a frame of one row", 5, lambda: predict(1, 20, 1000, 300)),
    "frame-ridge": ("Ridge on a frame of 150 × 800", 1.5, lambda: ridge(150, 800)),
    "frame-squared": ("Least squares on a frame of 200 × 8", 2, lambda: least_squares(200, 8)),
    "frame-formula": ("A formula on 200 rows, with HC3 p-values", 3, lambda: formula(200)),
}
