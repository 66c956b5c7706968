"""Synthetic problems, and their objectives computed without slopewise."""

import numpy as np

#: Of the losses with a log link: the power of the mean that the variance follows.
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}


def columns(rows, width, seed=0, xp=np, tails=None):
    """X, a function that draws true scores of a given spread for it, and a random generator.

    Neighbouring columns have correlation 0.7, scales run from 0.1 to 100, and means lie a few
    standard deviations from zero.
    """
    rng = np.random.default_rng(seed)
    place = np.arange(width)
    mix = np.linalg.cholesky(0.7 ** np.abs(place[:, None] - place)).T
    scale = rng.permutation(np.geomspace(0.1, 100, width))
    mean = rng.uniform(-4, 4, width) * scale
    X, draw = xp.empty((rows, width)), xp.random.default_rng(seed + 1)
    for start in range(0, rows, 100_000):
        piece = X[start : start + 100_000]
        plain = draw.standard_t(tails, piece.shape) if tails else draw.standard_normal(piece.shape)
        piece[:] = plain @ xp.asarray(mix * scale) + xp.asarray(mean)

    def signal(outputs=1, strength=1.0, used=width):
        coef = rng.normal(size=(width, outputs)) * (rng.permutation(width) < used)[:, None]
        coef *= strength / np.linalg.norm(mix @ coef, axis=0) / scale[:, None]
        scores = X @ xp.asarray(coef) - xp.asarray(mean @ coef)
        return scores[:, 0] if outputs == 1 else scores

    return X, signal, draw


def problem(loss, rows, width, seed=0, xp=np, classes=10, tails=None):
    X, signal, draw = columns(rows, width, seed, xp, tails)
    if loss == "logistic":
        return X, (draw.random(rows) < 1 / (1 + xp.exp(-signal(strength=1.5)))) * 1.0
    if loss == "softmax":
        return X, (signal(classes) - xp.log(-xp.log(draw.random((rows, classes))))).argmax(axis=1)
    if loss == "poisson":
        return X, draw.poisson(xp.exp(signal(strength=0.5))) * 1.0
    if loss in POWERS:
        mean = xp.exp(signal(strength=0.5))
        return X, draw.gamma(
            3 if loss == "gamma" else draw.poisson(mean**0.5), mean ** (POWERS[loss] - 1)
        )
    noise = draw.standard_normal(rows) if loss == "squared" else draw.standard_t(2, rows)
    return X, signal() + noise


def cost(loss, X, y, coef, intercept, xp=np):
    scores = X @ xp.asarray(coef, dtype=float).T + xp.asarray(intercept, dtype=float)
    if loss == "softmax":
        scores -= scores.max(axis=1, keepdims=True)
        return float((xp.log(xp.exp(scores).sum(axis=1)) - scores[xp.arange(len(y)), y]).mean())
    scores = scores.reshape(y.shape)
    if loss == "logistic":
        return float((xp.logaddexp(0, scores) - y * scores).mean())
    if loss == "poisson":
        return float((xp.exp(scores) - y * scores + y * xp.log(xp.maximum(y, 1)) - y).mean())
    if loss == "gamma":
        return float((y * xp.exp(-scores) - 1 + scores - xp.log(y)).mean())
    if loss == "tweedie":
        return float((2 * (xp.exp(scores / 4) - y**0.5 * xp.exp(-scores / 4)) ** 2).mean())
    return float((xp.abs(scores - y) ** (2 if loss == "squared" else 1)).mean())
