"""Every loss, penalty and job, through every interface, on many shapes: `python
benchmarks/wide.py`.

Prints each cell as it is timed, and then the ten worst. The data has a seed of its own and
heavy-tailed rows, which no headline benchmark has. Arguments narrow it down: `wide.py huber 150x3`.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import harness
import jobs
import numpy as np
import pandas as pd
import peers
import polars as pl
import synthetic
from sklearn import linear_model

import slopewise as sw
from slopewise.sklearn import Classifier, Regressor

SHAPES = [(150, 3), (150, 800), (20_000, 30), (4000, 400), (400_000, 20)]
LOSSES = ["squared", "absolute", "huber", "poisson", "gamma", "tweedie", "logistic", "softmax"]
PENALTIES = {"none": None, "ridge": 0, "lasso": 1, "elastic-net": 0.5}
ALPHA, DELTA, CLASSES = 0.01, 1.5, 3


def rivals(loss, l1_ratio, X, y):
    """The peers that can fit this very objective."""
    if l1_ratio is None and loss in ("absolute", "huber") and X.shape[1] > 100:
        return {}  # these peers take minutes
    if l1_ratio is None and loss == "huber":
        import statsmodels.api as sm

        def robust(tol):
            fit = sm.RLM(y, sm.add_constant(X), sm.robust.norms.HuberT(DELTA))
            theta = fit.fit(update_scale=False, start_scale=1.0, tol=tol, conv="coefs").params
            return theta[1:], theta[0]

        return {"statsmodels RLM": [partial(robust, tol) for tol in peers.TOLERANCES]}
    if l1_ratio is None:
        return peers.for_loss(loss, X, y)
    scaled = partial(peers.ladder, X=X, y=y, scaled=True)
    found = {}
    if loss == "squared" and l1_ratio:
        found["ElasticNet"] = scaled(
            linear_model.ElasticNet,
            alpha=ALPHA,
            l1_ratio=l1_ratio,
            precompute=len(X) > X.shape[1],
            max_iter=10**5,
        )
    elif loss == "squared":
        found["Ridge"] = scaled(linear_model.Ridge, alpha=ALPHA * len(y))
    elif loss in ("logistic", "softmax") and (not l1_ratio or (loss == "softmax" and X.size < 1e6)):
        solver = "saga" if l1_ratio else "lbfgs"
        found[solver] = scaled(
            linear_model.LogisticRegression,
            C=1 / ALPHA / len(y),
            l1_ratio=l1_ratio,
            solver=solver,
            max_iter=5000,
        )
    elif loss in synthetic.POWERS and not l1_ratio:
        make = partial(linear_model.TweedieRegressor, power=synthetic.POWERS[loss])
        found["lbfgs"] = scaled(make, alpha=ALPHA, max_iter=5000)
    found = {f"scikit-learn scaler and {name}": ladder for name, ladder in found.items()}
    if loss in ("logistic", *synthetic.POWERS):
        family = "binomial" if loss == "logistic" else loss
        found["glum"] = peers.glum(
            X, y, family, alpha=ALPHA, l1_ratio=l1_ratio, scale_predictors=True
        )
    return found


def objective(loss, l1_ratio, X, y, fit):
    if loss == "huber":
        error = np.abs(X @ fit[0] + fit[1] - y)
        cost = np.where(error < DELTA, error**2 / 2, DELTA * (error - DELTA / 2)).mean()
    else:
        cost = synthetic.cost(loss, X, y, *fit) / (1 + (loss == "squared"))
    if l1_ratio is None:
        return cost
    size = np.abs(fit[0] * X.std(axis=0))
    return cost + ALPHA * np.sum(l1_ratio * size + (1 - l1_ratio) / 2 * size**2)


def interfaces(loss, l1_ratio, X, y):
    """Each way to fit, with what a peer must first do to get an array of the same input."""
    penalty = None if l1_ratio is None else sw.ElasticNet(ALPHA, l1_ratio)
    fit = partial(
        sw.fit, loss=sw.Huber(DELTA) if loss == "huber" else loss, penalty=penalty, se=None
    )
    settings = {"alpha": ALPHA, "l1_ratio": l1_ratio} if penalty else {}
    settings |= {"delta": DELTA} if loss == "huber" else {}
    estimator = (Classifier if loss in ("logistic", "softmax") else Regressor)(loss, **settings)
    ways = {"arrays": (partial(fit, X, y), None), "estimator": (partial(estimator.fit, X, y), None)}
    for name, frame in {"pandas": pd.DataFrame(X), "polars": pl.DataFrame(X, orient="row")}.items():
        ways[name] = partial(fit, frame, y), frame.to_numpy
    return ways


def whole_processes(loss, l1_ratio, X, y):
    """The command line's time, and what a script takes before its fit: imports and reading."""
    options = ["--loss", loss, "--se", "none", *["--delta", str(DELTA)] * (loss == "huber")]
    options += ["--elastic-net", str(ALPHA), "--l1-ratio", str(l1_ratio)] * (l1_ratio is not None)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "table.csv"))
        pl.DataFrame(X, orient="row").with_columns(y=y).write_csv(path, float_precision=5)
        script = f"import polars, sklearn.linear_model; polars.read_csv({path!r}).to_numpy()"
        run = partial(subprocess.run, check=True, capture_output=True)
        commands = ["-m", "slopewise", "fit", path, *options], ["-c", script]
        return [harness.timed(partial(run, [sys.executable, *words]))[0] for words in commands]


def cells(loss, l1_ratio, data):
    """For each interface: our time, the fastest peer, and its time."""
    X, y = data()
    ways = interfaces(loss, l1_ratio, X, y)

    def ours():
        model = ways["arrays"][0]()
        return model.coef, model.intercept

    each = 10 if X.size <= 1e6 else 1
    judge = partial(objective, loss, l1_ratio, X, y)
    peer = harness.fastest_peer(
        harness.Contest(ours, rivals(loss, l1_ratio, X, y), judge, calls=each)
    )
    calls = [(call, None) for call, _ in ways.values()]
    *times, theirs = harness.beside(calls, peer, each)
    name = peer.name if peer else "no peer"
    for (way, (_, convert)), seconds in zip(ways.items(), times, strict=True):
        yield way, seconds, name, theirs + (harness.timed(convert, each)[0] if convert else 0)
    if peer:
        seconds, before = whole_processes(loss, l1_ratio, X, y)
        yield "command line", seconds, f"a script with {name}", before + theirs


def is_moot(loss, l1_ratio, rows, width):
    # Without a penalty, so few rows have no single optimum to compare.
    if l1_ratio is None:
        return rows < 5 * width
    return loss in ("absolute", "huber")  # no peer has these with a penalty


def labelled_cells():
    """Each label, with the function that times its interfaces."""
    for (rows, width), loss in itertools.product(SHAPES, LOSSES):
        problem = partial(synthetic.problem, loss, rows, width, seed=79, classes=CLASSES, tails=5)
        data = cache(problem)
        for name, l1_ratio in PENALTIES.items():
            if not is_moot(loss, l1_ratio, rows, width):
                yield f"{loss} {name} {rows}x{width}", partial(cells, loss, l1_ratio, data)
    for rows, (name, (_, losses)) in itertools.product(jobs.ROWS, jobs.JOBS.items()):
        for loss in losses:
            yield f"{loss} {name} {rows} rows", partial(jobs.cells, name, loss, rows)


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    warnings.simplefilter("ignore")
    results = []
    for label, timings in labelled_cells():
        for way, ours, peer, theirs in timings() if set(sys.argv[1:]) <= set(label.split()) else ():
            line = f"{theirs / ours:6.2f}x  {label}, {way}: {ours * 1e3:.1f} ms; "
            line += f"{peer} {theirs * 1e3:.1f} ms"
            results += [(theirs / ours, line)] * bool(np.isfinite(theirs))
            print(line, flush=True)
    ratios = np.array([ratio for ratio, _ in results])
    print(f"\n{len(ratios)} cells have a peer, and it is faster in {(ratios < 1).sum()}.")
    print(f"The median is {np.median(ratios):.1f}x. The worst:")
    print(*(line for _, line in sorted(results)[:10]), sep="\n")
