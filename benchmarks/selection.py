"""Cross-validation, and shapes that are far from the headline ones."""

from functools import partial

import numpy as np
import pandas as pd
import peers
import synthetic
from harness import Contest
from sklearn import linear_model

import slopewise as sw


def sparse_truth(loss, rows, width, targets=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width))
    score = X[:, :30] @ rng.normal(size=(30, targets) if targets else 30)
    return X, score + 2 * rng.normal(size=score.shape) if loss == "squared" else 1 * (
        score + rng.logistic(size=rows) > 0
    )


def ridge(*shape):
    X, y = sparse_truth("squared", *shape)
    peer = partial(peers.fitted, linear_model.RidgeCV, X, y, True, alphas=np.logspace(-2, 6, 50))
    return Contest(
        partial(sw.fit, X, y, penalty=sw.Ridge("cv")), {"scikit-learn scaler and RidgeCV": [peer]}
    )


def lasso(loss):
    X, y = sparse_truth(loss, 500, 20_000)
    setup = "library(glmnet); y <- data$y; X <- as.matrix(data[, -1])"
    family = "gaussian" if loss == "squared" else "binomial"
    call = f'list(coefficients = cv.glmnet(X, y, nfolds = 5, family = "{family}")$lambda.min)'
    frame = pd.DataFrame(np.c_[y, X], columns=["y", *map("x{}".format, range(20_000))])
    return Contest(
        partial(sw.fit, X, y, penalty=sw.Lasso("cv")),
        {"glmnet": [partial(peers.in_r, frame, setup, call)]} | peers.adelie(X, y, family),
    )


def logistic_ridge():
    X, y = synthetic.problem("logistic", 3750, 73)
    peer = partial(
        peers.fitted, linear_model.LogisticRegressionCV, X, y, True, scoring="neg_log_loss"
    )
    return Contest(
        partial(sw.fit, X, y, penalty=sw.Ridge("cv")),
        {"scikit-learn scaler and LogisticRegressionCV": [peer]},
    )


def many_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    y = (X @ rng.normal(size=(3, 300)) + rng.gumbel(size=(20_000, 300))).argmax(axis=1)

    def ours():
        model = sw.fit(X, y, loss="softmax", se=None)
        return model.coef, model.intercept

    return Contest(
        ours, peers.logistic(X, y, ["lbfgs"]), lambda fit: synthetic.cost("softmax", X, y, *fit)
    )


def text_columns():
    X, y = sparse_truth("squared", 3000, 1000)
    marks = pd.DataFrame(1.0 * (X > 0)).add_prefix("x")
    words = marks.map(lambda mark: "yes" if mark else "no")
    return Contest(partial(sw.fit, words, y), {"slopewise on numbers": [partial(sw.fit, marks, y)]})


CONTESTS = {
    "ridge-wide": ("Ridge by cross-validation, 500 × 20,000", 1.5, partial(ridge, 500, 20_000)),
    "ridge-targets": (
        "The same, 10,000 × 500, 1,000 targets",
        4,
        partial(ridge, 10_000, 500, 1000),
    ),
    "lasso-wide": ("Lasso by 5 folds, 500 × 20,000", 2, partial(lasso, "squared")),
    "lasso-wide-logistic": ("The same, logistic", 2, partial(lasso, "logistic")),
    "ridge-logistic": ("Logistic ridge by cross-validation, 3,750 × 73", 2, logistic_ridge),
    "classes": ("Softmax, 20,000 × 3, 300 classes", 2, many_classes),
    "text": ("3,000 rows of 1,000 two-level text columns", 0.3, text_columns),
}
