"""Absorbed effects, against fixest (`r-fixest` on conda-forge) and pyfixest."""

from functools import partial

import numpy as np
import pandas as pd
import peers
from harness import Contest

import slopewise as sw


def levels(sizes, rows, rng, skewed=False):
    """In 70% of the rows each later column follows from the first."""
    first = (sizes[0] * rng.random(rows) ** (4 if skewed else 1)).astype(int)
    later = (
        np.where(rng.random(rows) < 0.7, first % k, rng.integers(0, k, rows)) for k in sizes[1:]
    )
    return [first, *later]


def ring(rows, rng):
    """Workers for ten years, of whom 5% a year move up to three firms along a ring."""
    workers, firms = rows // 10, rows // 200
    moves = rng.choice([-3, -2, -1, 1, 2, 3], (workers, 10)) * (rng.random((workers, 10)) < 0.05)
    firm = (rng.integers(0, firms, (workers, 1)) + moves.cumsum(axis=1)) % firms
    return [np.arange(workers).repeat(10), firm.ravel()]


def table(shape, loss="squared", rows=1_000_000, skewed=False, text=False):
    rng = np.random.default_rng(0)
    groups = ring(rows, rng) if shape == "ring" else levels(shape, rows, rng, skewed)
    effect = sum(rng.normal(size=codes.max() + 1)[codes] for codes in groups)
    frame = pd.DataFrame({f"x{j}": rng.normal(size=rows) + effect / 2 for j in range(5)})
    score = frame.to_numpy() @ [0.5, -0.4, 0.3, -0.2, 0.1] + effect
    frame["y"] = (
        rng.poisson(np.exp(0.3 * score)) if loss == "poisson" else score + rng.normal(size=rows)
    )
    for k, codes in enumerate(groups):
        frame[f"f{k}"] = pd.Series(codes).map("id{}".format) if text else codes
    return frame, f"y ~ x0 + x1 + x2 + x3 + x4 | {' + '.join(frame.columns[6:])}"


def lsmr(frame, formula):
    import pyfixest

    return pyfixest.feols(formula, frame, vcov="iid", demeaner=pyfixest.LsmrDemeaner()).se()


def contest(shape, loss="squared", **form):
    frame, formula = table(shape, loss, **form)
    numbers, spelt = table(shape, loss, **form | {"text": False})[0], ""
    if form.get("text"):
        spelt = 'data[7:ncol(data)] <- lapply(data[7:ncol(data)], function(f) paste0("id", f))'
    errors = '"hetero"' if loss == "poisson" else '"iid"'
    rivals = peers.fixest(numbers, formula, loss, errors, spelt)
    if shape == "ring":
        rivals = {"pyfixest LSMR": [partial(lsmr, frame, formula)]} | rivals
    return Contest(partial(sw.fit, frame, formula=formula, loss=loss), rivals)


FEW, MANY = (2000, 100), (50_000, 2000)
CONTESTS = {
    "absorb": ("Absorbing 2,000 and 100 levels, 1M × 5", 3, partial(contest, FEW)),
    "absorb-many": ("Absorbing 50,000 and 2,000", 2, partial(contest, MANY)),
    "absorb-ring": ("100,000 workers, 5,000 firms on a ring", 4, partial(contest, "ring")),
    "absorb-poisson": ("Poisson, 2,000 and 100", 2, partial(contest, FEW, "poisson")),
    "absorb-poisson-many": ("Poisson, 50,000 and 2,000", 2, partial(contest, MANY, "poisson")),
    "absorb-three": ("Absorbing 50,000, 2,000 and 30", 1, partial(contest, (*MANY, 30))),
    "absorb-skewed": ("50,000 and 2,000 of skewed sizes", 1, partial(contest, MANY, skewed=True)),
    "absorb-text": ("50,000 and 2,000 as text", 1, partial(contest, MANY, text=True)),
}
