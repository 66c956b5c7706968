"""How often p < 0.05 where there is no effect: `python benchmarks/grid.py [RUNS [NAME ...]]`.

Each cell draws a table in which the tested feature does nothing, and fits it with default errors.
"""

import sys
import warnings
from functools import partial

import numpy as np

import slopewise as sw

LOSSES = {"median": "absolute", "q = 0.9": sw.Quantile(0.9)}


def target(rng, loss, score):
    rows = len(score)
    if loss == "logistic":
        return 1 * (score + rng.logistic(size=rows) > 0)
    if loss == "softmax":
        return (np.outer(score, [0, 1, -1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    if loss == "poisson":
        return rng.poisson(2 * np.exp(score))
    if loss == "gamma":
        return rng.gamma(2, np.exp(score))
    if loss == "tweedie":
        return rng.gamma(rng.poisson(1.5 * np.exp(score / 2)), np.exp(score / 2))
    return score + rng.normal(size=rows)


def last(X, y, loss, **options):
    p = sw.fit(np.column_stack(X), y, loss=LOSSES.get(loss, loss), **options).p_values
    return np.nan if p is None else p.flat[-1]


def survey_weights(rng, rows):
    return rng.integers(500, 3000, rows)


def level(loss, size, weighted, rng, rows=300):
    x = rng.normal(size=rows)
    weights = survey_weights(rng, rows) if weighted else None
    return last([x, np.arange(rows) < size], target(rng, loss, 0.3 * x), loss, weights=weights)


def ordinary(loss, rows, weighted, rng):
    x, z = rng.normal(size=(2, rows))
    weights = survey_weights(rng, rows) if weighted else None
    return last([x, z], target(rng, loss, 0.3 * x), loss, weights=weights)


def uneven(rng):
    x, weights = rng.normal(size=300), rng.lognormal(0, 1.2, 300)
    return last([x], rng.normal(size=300), "squared", weights=weights)


def rate(rng):
    x, exposure = rng.normal(size=200), np.ceil(rng.lognormal(4, 1, 200))
    return last([x], rng.poisson(0.1 * exposure) / exposure, "poisson", weights=exposure)


def skewed(q, rows, rng):
    return last([rng.normal(size=rows)], rng.lognormal(size=rows), sw.Quantile(q))


def mostly_zeros(rng):
    y = rng.lognormal(size=300) * (rng.random(300) > 0.6)
    return last([rng.normal(size=300)], y, sw.Quantile(0.75))


def ratings(values, rng):
    return last([rng.normal(size=300)], rng.integers(1, values + 1, 300), "median")


def clusters(loss, treated, rng):
    """50 clusters with a shared shock. The feature is shared too, or marks `treated` of them."""
    group = np.arange(1000) % 50
    x = group < treated if treated else rng.normal(size=50)[group] + rng.normal(size=1000)
    return last([x], target(rng, loss, 0.5 * rng.normal(size=50)[group]), loss, cluster=group)


def serial(rng):
    from scipy.signal import lfilter

    x, y = lfilter([1], [1, -0.5], rng.normal(size=(2, 450)))[:, 50:]
    return last([x], y, "squared", time=np.arange(400))


def overdispersed(rng):
    return last([rng.normal(size=200)], rng.poisson(rng.gamma(0.7, 5, 200)), "poisson")


def marker(rng):
    """Values of a strong feature are missing at random, so their marker has no effect."""
    x = rng.normal(size=300)
    table = {"x": np.where(rng.random(300) < 0.2, np.nan, x - x.mean()), "z": rng.normal(size=300)}
    return sw.fit(table | {"y": 3 * x + rng.normal(size=300)}).p_values[1]


def joint(levels, size, rng):
    table = {"g": np.arange(levels * size) % levels, "y": rng.poisson(3, levels * size)}
    inference = sw.fit(table, categorical="g", loss="poisson").inference
    test = inference.statistics[0].joint.get("g")
    return inference.p_value(test) if test else np.nan


def beside_a_curve(loss, tested, rng):
    """`z` has no effect, and goes with `x`, whose effect bends."""
    x = rng.normal(size=300)
    table = {"x": x, "z": 0.6 * x + rng.normal(size=300), "y": target(rng, loss, np.sin(2 * x) / 2)}
    model = sw.fit(table, formula=f"y ~ {tested} + curve(x)", loss=loss)
    inference = model.inference
    return (
        model.p_values[0]
        if tested == "z"
        else inference.p_value(inference.statistics[0].joint[tested])
    )


def beside_a_pool(loss, levels, rng, cluster=None):
    """`z` is the same within each level."""
    group = np.arange(20 * levels) % levels
    table = {"z": rng.normal(size=levels)[group], "g": group}
    table["y"] = target(rng, loss, rng.normal(size=levels)[group] / 2)
    return sw.fit(table, formula="y ~ z + pool(g)", loss=loss, cluster=cluster).p_values[0]


EVERY = ["squared", "logistic", "softmax", "poisson", "gamma", "tweedie", "huber", *LOSSES]
#: For each cell: how to draw a p-value, whether it must give one, and the highest rate allowed.
CELLS = {}
for weighted in (False, True):
    for loss in EVERY if weighted else ["poisson", "huber", *LOSSES]:
        for size in (1, 3, 10, 30):
            name = f"A level of {size}, {loss}" + ", weighted" * weighted
            CELLS[name] = (
                partial(level, loss, size, weighted),
                size == 30 and loss != "q = 0.9",
                0.08,
            )
for loss in EVERY:
    CELLS[f"500 rows, {loss}"] = partial(ordinary, loss, 500, False), True, 0.08
    CELLS[f"Survey weights, {loss}"] = partial(ordinary, loss, 500, True), True, 0.08
for loss in ("squared", "logistic", "poisson", "median"):
    CELLS[f"50 clusters, {loss}"] = partial(clusters, loss, 0), True, 0.08
for treated in (1, 5, 10, 25):
    CELLS[f"{treated} of 50 clusters treated"] = (
        partial(clusters, "squared", treated),
        treated > 1,
        0.08,
    )
for loss in ("squared", "logistic", "poisson"):
    CELLS[f"Beside a curve, {loss}"] = partial(beside_a_curve, loss, "z"), True, 0.08
    CELLS[f"The test of a curve, {loss}"] = partial(beside_a_curve, loss, "curve(z)"), False, 0.08
    for levels in (10, 40):
        CELLS[f"Beside a pool of {levels}, {loss}"] = (
            partial(beside_a_pool, loss, levels),
            True,
            0.08,
        )
CELLS |= {
    "Lognormal survey weights": (uneven, True, 0.08),
    "A rate weighted by exposure": (rate, True, 0.08),
    "q = 0.9 of a lognormal, 200 rows": (partial(skewed, 0.9, 200), True, 0.08),
    "q = 0.9 of a lognormal, 100 rows": (partial(skewed, 0.9, 100), True, 0.08),
    "q = 0.9 of a lognormal, 60 rows": (partial(skewed, 0.9, 60), False, 0.08),
    "q = 0.9 of a lognormal, 30 rows": (partial(skewed, 0.9, 30), False, 0.08),
    "q = 0.99 of a lognormal, 200 rows": (partial(skewed, 0.99, 200), False, 0.08),
    "The median of a lognormal, 30 rows": (partial(skewed, 0.5, 30), False, 0.08),
    "q = 0.75 with 60% zeros": (mostly_zeros, True, 0.08),
    "The median of ratings from 1 to 5": (partial(ratings, 5), False, 0.08),
    "The median of ratings from 1 to 4": (partial(ratings, 4), False, 0.08),
    "The median of ratings from 1 to 10": (partial(ratings, 10), False, 0.08),
    "The median of ratings from 1 to 20": (partial(ratings, 20), False, 0.08),
    "AR(1) noise and feature, 400 times": (serial, True, 0.10),
    "Beside a pool of 40, clustered": (
        partial(beside_a_pool, "squared", 40, cluster="g"),
        True,
        0.08,
    ),
    "Overdispersed counts": (overdispersed, True, 0.08),
    "Beside a filled column": (marker, True, 0.08),
    "A joint test of 30 levels of 10, poisson": (partial(joint, 30, 10), False, 0.08),
}


def rates(name, runs):
    """The shares of the runs with p < 0.05, and with no p-value."""
    with warnings.catch_warnings(action="ignore"):
        p = np.array([CELLS[name][0](np.random.default_rng(seed)) for seed in range(runs)])
    return np.mean(p < 0.05), np.mean(np.isnan(p))


def holds(name, rate, withheld):
    _, ordinary, most = CELLS[name]
    return rate <= most and not (ordinary and (rate < 0.03 or withheld))


if __name__ == "__main__":
    from concurrent.futures import ProcessPoolExecutor

    runs, words = int((sys.argv[1:] or [1000])[0]), sys.argv[2:] or [""]
    names = [name for name in CELLS if any(word in name for word in words)]
    print("| Cell | p < 0.05 | Withheld | |\n|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for name, found in zip(names, pool.map(partial(rates, runs=runs), names), strict=True):
            verdict = "" if holds(name, *found) else "MISSED"
            print(f"| {name} | {found[0]:.1%} | {found[1]:.1%} | {verdict} |", flush=True)
