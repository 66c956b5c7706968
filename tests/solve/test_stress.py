"""Awkward random problems against independent solvers. Set STRESS to a count to run more."""

import os

import numpy as np
import pytest
from problems import losses_and_slopes, objective, penalty_weights, pinball_optimum
from scipy.optimize import minimize

import slopewise as sw

TWISTS = [
    "ill-conditioned",
    "heavy-tailed",
    "sorted",
    "tied",
    "imbalanced",
    "nearly separable",
    "rare levels",
    "wide",
]


def awkward(seed):
    rng = np.random.default_rng(seed)
    twists = set(rng.choice(TWISTS, 2))
    loss = rng.choice(["squared", "quantile", "huber", "poisson", "logistic", "softmax"])
    rows = int(rng.choice([15, 60, 400, 3000, 32_000], p=[0.15, 0.2, 0.2, 0.15, 0.3]))
    width = int(rng.integers(1, 9))
    if "wide" in twists and rows < 100:
        width = 2 * rows
    elif "wide" in twists and (loss != "quantile" or rows < 10_000):
        width = int(rng.integers(20, 70 if rows > 3000 else rows // 10 + 20))
    Z = rng.normal(size=(rows, width))
    if "ill-conditioned" in twists:
        Z = Z * 10.0 ** -rng.uniform(1, 4) + rng.normal(size=(rows, 1))
    if "heavy-tailed" in twists:
        Z *= np.abs(rng.standard_t(1.5, (rows, 1)))
    if "tied" in twists:
        Z = np.round(Z)
    if "rare levels" in twists:
        Z = np.column_stack([Z, rng.permutation(rows)[:, None] // 3 == np.arange(3)])
    strength = 30 if "nearly separable" in twists else 1
    scores = Z @ rng.normal(size=(Z.shape[1], 3)) * strength / np.sqrt(width)
    scores[:, 0] -= 5 * strength * ("imbalanced" in twists)
    if loss == "softmax":
        y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    elif loss == "logistic":
        y = (scores[:, 0] + rng.logistic(size=rows) > 0) * 1
    elif loss == "poisson":
        y = rng.poisson(np.exp(np.clip(scores[:, 0] / np.sqrt(strength), -30, 12)))
    else:
        y = scores[:, 0] + rng.standard_t(1.2 if "heavy-tailed" in twists else 8, rows)
        y = np.round(y) if "tied" in twists else y
    if loss in ("softmax", "logistic", "poisson"):
        y[:2] = 0, 1
    X = (Z + rng.normal(size=Z.shape[1]) * rng.choice([0, 3, 1000])) * 10 ** rng.uniform(
        -4, 4, Z.shape[1]
    )
    order = np.argsort(y) if "sorted" in twists else np.arange(rows)
    alpha = 10 ** rng.uniform(-6, -1)
    penalty = rng.choice([None, None, sw.Ridge(alpha), sw.Lasso(alpha)])
    if loss == "quantile":
        loss, penalty = sw.Quantile(rng.choice([0.02, 0.3, 0.5, 0.9])), None
    return X[order], y[order], {"loss": loss, "penalty": penalty, "se": rng.choice([None, "auto"])}


def polished(model, X, y):
    """The least objective that SciPy finds when it starts from the model's answer."""
    spread = np.where(X.std(axis=0) > 1e-13 * np.abs(X).max(axis=0), X.std(axis=0), np.inf)
    spread[list(model.redundant)] = np.inf
    Z = np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / spread])
    l1, ridge = (
        np.append(0, w / spread**power)
        for w, power in zip(penalty_weights(model, X), (1, 2), strict=True)
    )
    ridge[np.add(model.separating, 1).astype(int)] = 0.1 / len(y)
    turn = np.eye(Z.shape[1])
    if not l1.any():  # whitened, or L-BFGS would not move along the weak directions
        sizes, turn = np.linalg.eigh(Z.T @ Z / len(Z) + np.diag(ridge))
        turn = turn / np.sqrt(np.maximum(sizes, 1e-10))
    start = np.column_stack(
        [model.parameters @ np.append(1, X.mean(axis=0)), model.parameters[:, 1:] * X.std(axis=0)]
    )
    start = np.linalg.solve(turn, start.T).T

    class Trial:
        loss, loss_parameters, classes, intercept = (
            model.loss,
            model.loss_parameters,
            model.classes,
            0,
        )

    def value_and_slope(halves):
        up, down = halves.reshape(2, *start.shape)
        Trial.coef = theta = (up - down) @ turn.T
        values, slopes = losses_and_slopes(Trial, Z, y)
        slope = (slopes.T @ Z / len(Z) + ridge * theta) @ turn
        value = values.mean() + np.sum(l1 * (up + down) + ridge * theta**2 / 2)
        return value, np.ravel([l1 + slope, l1 - slope])

    halves = np.maximum([start, -start], 0).ravel()
    with np.errstate(all="ignore"):
        found = minimize(
            value_and_slope,
            halves,
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, None)] * len(halves),
            options={"ftol": 0, "gtol": 0, "maxfun": 150},
        )
    return value_and_slope(halves)[0], found.fun


def lopsided_levels(model, X, y):
    """The two-valued columns whose rarer rows lack a class, or hold only zero counts."""
    for j, column in enumerate(X.T):
        values, counts = np.unique(column, return_counts=True)
        seen = set(y[column == values[counts.argmin()]])
        if len(values) == 2 and (seen == {0} if model.loss == "poisson" else seen != set(y)):
            yield j


@pytest.mark.parametrize("seed", range(int(os.environ.get("STRESS", 60))))
def test_converged_means_at_the_optimum(seed):
    X, y, options = awkward(seed)
    repeats = np.random.default_rng(seed).integers(1, 4, len(y)) if seed % 4 == 0 else None
    model = sw.fit(X, y, weights=repeats, **options)
    if repeats is not None:
        X, y = np.repeat(X, repeats, axis=0), np.repeat(y, repeats)
    if model.loss == "quantile":
        ours, best = objective(model, X, y), pinball_optimum(X, y, *model.loss_parameters)
    else:
        ours, best = polished(model, X, y)
    null = sw.fit(X[:, :0], y, loss=options["loss"]).cost
    rounding = 1e-9 * np.abs(y).max() * (best < 1e-9)
    assert ours - best <= 1e-8 * max(ours, 1e-6 * null) + rounding
    if model.loss in ("logistic", "softmax", "poisson") and not (model.penalty or model.redundant):
        assert set(lopsided_levels(model, X, y)) <= set(model.separating)
