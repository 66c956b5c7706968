"""Curves and pools, against R's mgcv; and predicting one row, against LightGBM."""

from functools import partial

import numpy as np
import pandas as pd
import peers
from harness import Contest

import slopewise as sw


def table(loss, rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"x{j}": rng.normal(size=rows) for j in range(10)})
    group = rng.integers(0, 200, rows)
    score = sum(np.sin(frame[name] * (0.5 + j / 5)) for j, name in enumerate(frame)) / 2
    score += rng.normal(size=200)[group] / 2
    y = (
        score + rng.normal(size=rows)
        if loss == "squared"
        else 1 * (score + rng.logistic(size=rows) > 0)
    )
    return frame.assign(g=group, y=y)


def contest(loss):
    frame = table(loss, 1_000_000)
    ours = " + ".join(f"curve(x{j})" for j in range(10)) + " + pool(g)"
    theirs = " + ".join(f's(x{j}, bs = "cr", k = 20)' for j in range(10)) + ' + s(g, bs = "re")'
    family = "gaussian" if loss == "squared" else "binomial"
    call = f"bam(y ~ {theirs}, {family}, data, discrete = TRUE, nthreads = 2)"
    rival = partial(peers.in_r, frame, "library(mgcv); data$g <- factor(data$g)", call)
    return Contest(partial(sw.fit, frame, formula=f"y ~ {ours}"), {"mgcv bam": [rival]})


def one_row(place):
    import accuracy
    import lightgbm

    (train, test), target = accuracy.split(*accuracy.TABLES[place]), accuracy.TABLES[place][2]
    model, row = sw.fit(train, target=target, terms="auto"), test.drop(columns=target)[:1]
    peer = lightgbm.LGBMRegressor(num_leaves=15, learning_rate=0.05, n_estimators=300, verbose=-1)
    peer.fit(train.drop(columns=target), train[target])
    return Contest(
        partial(model.predict, row), {"LightGBM": [partial(peer.predict, row)]}, calls=50
    )


CONTESTS = {
    "curves": ("Ten curves and a pool of 200, 1M rows", 4, partial(contest, "squared")),
    "curves-logistic": ("The same, logistic", 4, partial(contest, "logistic")),
    "auto-row-wide": ("predict one row, auto, 73 columns", 1, partial(one_row, 0)),
    "auto-row": ("predict one row, auto, 8 columns", 1, partial(one_row, 1)),
}
