"""Awkward random problems against independent solvers, for every loss and penalty on every route
and storage. Set STRESS to a count to run more."""

import os
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from problems import losses_and_slopes, objective, penalty_weights, pinball_optimum
from scipy import sparse
from scipy.optimize import minimize

import slopewise as sw

LOSSES = ["squared", "quantile", "huber", "poisson", "gamma", "tweedie", "logistic", "softmax"]
CELLS = [
    (size, loss, penalty)
    for size, loss, penalty in product(
        ["small", "tall", "wide", "unfactored"], LOSSES, [None, sw.Ridge, sw.Lasso, sw.ElasticNet]
    )
    if (size, loss) != ("unfactored", "quantile")
]
EACH = -(-int(os.environ.get("STRESS", 1)) // len(CELLS))
STORAGES = ["dense", "sparse", "levels", "mixed precision", "float32"]
TWISTS = ["ill-conditioned", "heavy-tailed", "sorted", "tied", "imbalanced", "steep", "rare levels"]


def route_of(size, loss, penalty):
    l1 = penalty in (sw.Lasso, sw.ElasticNet)
    if size == "wide" and penalty is sw.Ridge:
        return "row space"
    if loss == "quantile":
        cornered = size == "small" and not penalty
        return "band" if size == "tall" else "simplex" if cornered else "interior point"
    if size == "unfactored":
        return "matrix-free"
    if size == "wide" and l1:
        return "working set"
    if loss == "squared":
        return "proximal" if l1 else "least squares"
    if size == "tall":
        return "sampled proximal" if l1 else "sampled"
    return "proximal" if l1 else "factored"


def target(rng, loss, scores, twists):
    if loss == "softmax":
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    score, rows = scores[:, 0], len(scores)
    if loss == "logistic":
        return (score + rng.logistic(size=rows) > 0) * 1
    mean = np.exp(np.clip(score / (5 if "steep" in twists else 1), -12, 12))
    if loss == "poisson":
        return rng.poisson(mean)
    if loss in ("gamma", "tweedie"):
        return rng.gamma(2 if loss == "gamma" else rng.poisson(mean**0.5), mean**0.5)
    y = score + rng.standard_t(1.2 if "heavy-tailed" in twists else 8, rows)
    return np.round(y) if "tied" in twists else y


def awkward(rng, size, loss, penalty, storage):
    """The data as it is given, the same as a float64 array, and the target."""
    twists = set(rng.choice(TWISTS, 2))
    rows = {"tall": 32_000, "wide": rng.choice([15, 60])}.get(size, rng.choice([15, 60, 400, 3000]))
    if (size, loss) == ("tall", "quantile") and penalty:
        rows = 8000  # which is enough for a band, and far quicker for the linear program
    width = 320 if size == "wide" else int(rng.integers(1, 9))
    Z = rng.normal(size=(rows, width))
    if "ill-conditioned" in twists:
        Z = Z * 10.0 ** -rng.uniform(1, 3 if storage == "float32" else 4) + rng.normal(
            size=(rows, 1)
        )
    if "heavy-tailed" in twists:
        Z *= np.abs(rng.standard_t(1.5, (rows, 1)))
    if "tied" in twists:
        Z = np.round(Z)
    if storage == "sparse":
        Z *= rng.random(Z.shape) < 0.3
    if "rare levels" in twists:
        Z = np.column_stack([Z, rng.permutation(rows)[:, None] // 3 == np.arange(3)])
    level = rng.permutation(rows) % rng.integers(2, min(rows // 4, 40))
    effects = rng.normal(size=(40, 3))[level] * (storage == "levels")
    strength = 30 if "steep" in twists else 1
    scores = (Z @ rng.normal(size=(Z.shape[1], 3)) / np.sqrt(width) + effects) * strength
    scores[:, 0] -= 5 * strength * ("imbalanced" in twists)
    y = target(rng, loss, scores, twists)
    if loss in ("softmax", "logistic", "poisson", "tweedie"):
        y[:2] = 0, 1
    origin = {"sparse": 0, "float32": 1}.get(storage, rng.choice([0, 3, 1000]))
    X = (Z + rng.normal(size=Z.shape[1]) * origin) * 10 ** rng.uniform(-4, 4, Z.shape[1])
    order = np.argsort(y) if "sorted" in twists else np.arange(rows)
    X, y, level = X[order], y[order], level[order]
    if storage == "levels":
        dummies = np.eye(level.max() + 1)[level, int(not penalty) :]
        return pd.DataFrame(X).assign(g=pd.Categorical(level)), np.c_[X, dummies], y
    if storage == "mixed precision":
        frame = pd.DataFrame(X).assign(other=rng.normal(size=rows).astype(np.float32))
        return frame, frame.to_numpy(float), y
    X = X.astype(np.float32) if storage == "float32" else X
    return sparse.csr_array(X) if storage == "sparse" else X, X.astype(float), y


def polished(model, X, y, offset):
    """The model's objective, and the least that SciPy finds from there. Separating columns stay."""
    varies = X.std(axis=0) > 1e-13 * np.abs(X).max(axis=0)
    if model.separating:  # and so do those that repeat them
        R = np.linalg.qr((X - X.mean(axis=0)) / np.where(varies, X.std(axis=0), np.inf), "r")
        ranks = [np.linalg.matrix_rank(R[:, : j + 1], 1e-6) for j in range(min(X.shape[1], 99))]
        varies &= np.diff(np.r_[0, ranks, ranks[-1:] * X.shape[1]])[: X.shape[1]] > 0
        varies[model.separating] = False
    spread = np.where(varies, X.std(axis=0), np.inf)
    Z = np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / spread])
    l1, ridge = (np.append(0, w / spread**k) for k, w in enumerate(penalty_weights(model, X), 1))
    start = np.column_stack([0 * model.parameters[:, 0], model.parameters[:, 1:] * X.std(axis=0)])
    turn = np.eye(Z.shape[1])
    if not l1.any():  # whitened, or L-BFGS would not move along the weak directions
        _, sizes, turn = np.linalg.svd(np.r_[Z / len(Z) ** 0.5, np.diag(ridge**0.5)], False)
        turn = turn[sizes > 1e-6].T / sizes[sizes > 1e-6]
    scores = np.c_[np.ones(len(X)), X] @ model.parameters.T
    trial = SimpleNamespace(**vars(model), coef=np.eye(len(start)), intercept=0)
    first = start if l1.any() else np.zeros((len(start), turn.shape[1]))

    def value_and_slope(halves):
        up, down = halves.reshape(2, *first.shape)
        change = (up - down - first) @ turn.T
        values, slopes = losses_and_slopes(trial, scores + Z @ change.T, y, offset)
        slope = (slopes.T @ Z / len(Z) + ridge * (start + change)) @ turn
        held = l1 if l1.any() else 0.0
        value = (
            values.mean() + np.sum(held * (up + down)) + np.sum(ridge * (start + change) ** 2) / 2
        )
        return value, np.ravel([held + slope, held - slope])

    halves = np.maximum([first, -first], 0).ravel()
    limits = {"bounds": [(0, None)] * len(halves), "options": {"ftol": 0, "gtol": 0, "maxfun": 150}}
    with np.errstate(all="ignore"):
        found = minimize(value_and_slope, halves, jac=True, method="L-BFGS-B", **limits)
    return value_and_slope(halves)[0], found.fun


def quantile_bounds(model, X, y):
    """The model's objective, and that of a linear program with the ridge replaced by its tangent,
    which has the same optimum if the model is optimal."""
    (q,), (l1, ridge) = model.loss_parameters, penalty_weights(model, X)
    ours, tangent = objective(model, X, y), ridge * model.coef
    if not np.any(ridge):
        return ours, pinball_optimum(X, y, q, l1=l1)
    # The tangent may leave the program unbounded by rounding, so it gets a little room.
    least = pinball_optimum(X, y, q, l1=l1 + 1e-7 * X.std(axis=0), linear=tangent)
    return ours, least - tangent @ model.coef / 2


def lopsided_levels(model, X, y):
    """The two-valued columns whose rarer rows lack a class, or hold only zeros."""
    for j, column in enumerate(X.T):
        values, counts = np.unique(column, return_counts=True)
        seen = set(y[column == values[counts.argmin()]])
        if len(values) == 2 and (seen != set(y) if model.classes else seen == {0}):
            yield j


def check(seed, size, loss, penalty):
    rng = np.random.default_rng(seed)
    data, X, y = awkward(rng, size, loss, penalty, STORAGES[sum(seed) % len(STORAGES)])
    repeats = rng.integers(1, 4, len(y)) if rng.random() < 0.25 else None
    offset = rng.normal(size=len(y)) if rng.random() < 0.25 and loss != "softmax" else None
    chosen = {"quantile": sw.Quantile(rng.choice([0.02, 0.3, 0.5, 0.9]))}
    chosen["tweedie"] = sw.Tweedie(rng.uniform(1.1, 1.9))
    options = {"loss": chosen.get(loss, loss), "weights": repeats, "offset": offset}
    # A wide quantile lasso fits every row, and below 1e-6 its objective is lost in their rounding.
    tiny = rng.random() < 0.2 and (size, loss, penalty) != ("wide", "quantile", sw.Lasso)
    penalty = penalty and penalty(10 ** rng.uniform(-10 if tiny else -6, -1))
    model = sw.fit(data, y, penalty=penalty, se=rng.choice([None, "auto"]), **options)
    null = sw.fit(X[:, :0], y, **options).cost
    offset = np.zeros(len(y)) if offset is None else offset
    if repeats is not None:
        X, y, offset = (np.repeat(values, repeats, axis=0) for values in (X, y, offset))
    if loss == "quantile":
        ours, best = quantile_bounds(model, X, y - offset)
    else:
        ours, best = polished(model, X, y, offset)
    rounding = 1e-9 * np.abs(y).max() * (best < 1e-9)
    rounding += 1e-15 * np.mean(np.abs(X) @ np.abs(model.coef.T)) * (loss == "quantile")
    assert ours - best <= 1e-8 * max(ours, 1e-6 * null) + rounding, seed
    independent = np.linalg.matrix_rank((X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300), 1e-4)
    if loss in LOSSES[3:] and not penalty and independent == X.shape[1]:
        assert set(lopsided_levels(model, X, y)) <= set(model.separating), seed


@pytest.mark.parametrize(("size", "loss", "penalty"), CELLS)
def test_converged_means_at_the_optimum(size, loss, penalty, routes, monkeypatch):
    if size == "unfactored":
        for name in ("problem.MAX_FACTORED", "exact.MAX_FACTORED", "tuning.MAX_FORMED"):
            monkeypatch.setattr(f"slopewise.solve.{name}", 0)
    cell, route = CELLS.index((size, loss, penalty)), route_of(size, loss, penalty)
    for turn in range(EACH + 5):
        if turn < EACH or route not in routes:
            check((cell, turn), size, loss, penalty)
    assert route in routes


@pytest.mark.parametrize("links", ["random", "chain", "apart"])
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "gamma", "tweedie", "logistic"])
def test_absorbed_effects_are_at_the_optimum_too(loss, links, routes, monkeypatch):
    for turn in range(2 * EACH):
        rng = np.random.default_rng([LOSSES.index(loss), len(links), turn])
        monkeypatch.setattr("slopewise.solve.tuning.CHEAP_FACTOR", 40 * (turn % 2))
        monkeypatch.setattr("slopewise.solve.tuning.MAX_DENSE_LEVELS", 10)
        monkeypatch.setattr("slopewise.data.tuning.MAX_TABLE_CELLS", rng.choice([0, 10**6]))
        twists, firms = set(rng.choice(TWISTS[:2] + TWISTS[3:5], 2)), rng.choice([3, 60])
        worker = np.arange(2 * firms).repeat(rng.integers(1, 25, 2 * firms))
        moved = np.diff(worker, prepend=-1) > 0  # in a chain, one row links each firm to the next
        firm = {"chain": worker // 2 + moved * (worker % 2), "apart": worker // 2}.get(
            links, rng.integers(0, firms, len(worker))
        )
        effect = rng.normal(size=2 * firms)[worker] + rng.normal(size=firms + 1)[firm]
        noise = 10.0 ** -rng.uniform(0, 4 * ("ill-conditioned" in twists))
        Z = effect[:, None] + noise * rng.normal(size=(len(worker), 2))
        y = target(rng, loss, (Z[:, :1] + effect[:, None]) / 4 - ("imbalanced" in twists), twists)
        X = (Z + rng.choice([0, 1000])) * 10 ** rng.uniform(-4, 4, 2)
        table = pd.DataFrame(X).assign(worker=worker, firm=firm, y=y)
        model = sw.fit(table, absorb=["worker", "firm"], loss=loss, se=rng.choice([None, "auto"]))
        used, offset = np.ones(len(y), bool), 0.0
        for (name,), levels in model.absorbed().group_by("column"):
            places = np.searchsorted(np.unique(table[name]), table[name])
            used &= levels["rows"].to_numpy()[places] > 0
            offset = offset + levels["effect"].to_numpy()[places]
        marks = pd.get_dummies(table[used][["worker", "firm"]].astype(str)).to_numpy(float)
        parameters = np.c_[model.parameters, np.zeros((1, marks.shape[1]))]
        wide = SimpleNamespace(**vars(model) | {"parameters": parameters})
        ours, best = polished(wide, np.c_[X[used], marks], y[used], offset[used])
        assert ours == pytest.approx(model.cost, rel=1e-7, abs=1e-10), turn
        assert ours - best <= 1e-8 * ours + 1e-12 or model.status == "separated", turn
    assert "eliminated" in routes
