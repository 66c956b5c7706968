"""Every loss and penalty, through every interface, on many shapes: `python benchmarks/wide.py`.

Prints each cell as it is timed, and then the ten worst. The data has a seed of its own and
heavy-tailed rows, which no headline benchmark has. Arguments narrow it down: `wide.py huber 100x2`.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import peers
import polars as pl
import synthetic
from sklearn import linear_model

import slopewise as sw
from slopewise.sklearn import Classifier, Regressor

SHAPES = [
    (100, 2),
    (100, 50),
    (100, 1000),
    (10_000, 2),
    (10_000, 50),
    (10_000, 1000),
    (1_000_000, 2),
    (1_000_000, 50),
]
LOSSES = ["squared", "absolute", "huber", "poisson", "logistic", "softmax"]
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
    elif loss == "poisson" and not l1_ratio:
        found["lbfgs"] = scaled(linear_model.PoissonRegressor, alpha=ALPHA, max_iter=5000)
    found = {f"scikit-learn scaler and {name}": ladder for name, ladder in found.items()}
    if loss in ("logistic", "poisson"):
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
    size = np.abs(fit[0] * X.std(axis=0))
    return cost + (
        0 if l1_ratio is None else ALPHA * np.sum(l1_ratio * size + (1 - l1_ratio) / 2 * size**2)
    )


def interfaces(loss, l1_ratio, X, y):
    penalty = None if l1_ratio is None else sw.ElasticNet(ALPHA, l1_ratio)
    fit = partial(
        sw.fit, loss=sw.Huber(DELTA) if loss == "huber" else loss, penalty=penalty, se=None
    )
    settings = {"alpha": ALPHA, "l1_ratio": l1_ratio} if penalty else {}
    settings |= {"delta": DELTA} if loss == "huber" else {}
    estimator = (Classifier if loss in ("logistic", "softmax") else Regressor)(loss, **settings)
    return {
        "arrays": partial(fit, X, y),
        "pandas": partial(fit, pd.DataFrame(X), y),
        "polars": partial(fit, pl.DataFrame(X, orient="row"), y),
        "estimator": partial(estimator.fit, X, y),
    }


def whole_processes(loss, l1_ratio, X, y):
    """The command line's time, and what a script takes before its fit: imports and reading."""
    options = ["--loss", loss, "--se", "none", *["--delta", str(DELTA)] * (loss == "huber")]
    options += ["--elastic-net", str(ALPHA), "--l1-ratio", str(l1_ratio)] * (l1_ratio is not None)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "table.csv"))
        pl.DataFrame(X, orient="row").with_columns(y=y).write_csv(path, float_precision=5)
        script = f"import polars, sklearn.linear_model; polars.read_csv({path!r}).to_numpy()"
        run = partial(subprocess.run, check=True, capture_output=True)
        commands = (
            [sys.executable, "-m", "slopewise", "fit", path, *options],
            [sys.executable, "-c", script],
        )
        return [harness.timed(partial(run, command))[0] for command in commands]


def cells(rows, width, loss, l1_ratio):
    X, y = synthetic.problem(loss, rows, width, seed=77, classes=CLASSES, tails=5)
    ways = interfaces(loss, l1_ratio, X, y)

    def ours():
        model = ways["arrays"]()
        return model.coef, model.intercept

    calls = 10 if X.size < 1e5 and width < 100 else 1
    contest = harness.Contest(
        ours, rivals(loss, l1_ratio, X, y), partial(objective, loss, l1_ratio, X, y), calls=calls
    )
    _, peer, theirs, _ = harness.run(contest, repeats=1)
    for way, call in ways.items():
        yield way, min(harness.timed(call, calls)[0] for _ in range(2)), peer, theirs
    if l1_ratio in (None, 1):
        ours, before = whole_processes(loss, l1_ratio, X, y)
        yield "command line", ours, f"a script with {peer}", before + theirs


if __name__ == "__main__":
    results = []
    for (rows, width), loss in ((shape, loss) for shape in SHAPES for loss in LOSSES):
        for name, l1_ratio in {"none": None, "ridge": 0, "lasso": 1, "elastic-net": 0.5}.items():
            label = f"{loss} {name} {rows}x{width}"
            # Without a penalty, so few rows have no single optimum to compare.
            moot = (l1_ratio is None and rows < 5 * width) or (loss == "absolute" and l1_ratio)
            if moot or not set(sys.argv[1:]) <= set(label.split()):
                continue
            for way, ours, peer, theirs in cells(rows, width, loss, l1_ratio):
                line = f"{theirs / ours:6.2f}x  {label}, {way}: {ours * 1e3:.1f} ms; "
                line += f"{peer} {theirs * 1e3:.1f} ms"
                results.append((theirs / ours, line))
                print(line, flush=True)
    compared = sorted(result for result in results if result[0] == result[0])
    ratios = np.array([ratio for ratio, _ in compared])
    print(f"\n{len(ratios)} cells have a peer, and it is faster in {(ratios < 1).sum()}.")
    print(f"The median is {np.median(ratios):.1f}x. The worst:")
    print(*(line for _, line in compared[:10]), sep="\n")
