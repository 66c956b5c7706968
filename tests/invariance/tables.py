"""Seeded random tables, with the awkward features of real ones."""

import re

import numpy as np
import pandas as pd

NUMBERS = ["a", "b", "income"]
TEXTS = ["g", "h"]
GROUPS = ["firm", "town"]
#: Numbers are multiples of this, so that float32, text and a shifted origin hold them exactly.
STEP = 1 / 64


def rounded(values):
    return np.round(values / STEP) * STEP


def numbers(rng, rows):
    shape = rng.choice(["normal", "skewed", "whole", "binary"], p=[0.4, 0.3, 0.2, 0.1])
    if shape == "skewed":
        return rounded(rng.lognormal(size=rows))
    if shape == "whole":
        return rng.integers(-3, 9, rows) * 1.0
    return rng.integers(0, 2, rows) * 1.0 if shape == "binary" else rounded(rng.normal(size=rows))


def labels(rng, rows, stem, count, rare):
    codes = rng.permutation(rows) % count
    if rare:
        codes[rng.choice(rows, rng.integers(1, 4), replace=False)] = rng.choice([-1, count])
    return pd.Series([f"{stem}{code + 1:02d}" for code in codes], dtype=object)


def optional_columns(rng, rows):
    """Those that a table has only if the call to `fit` names them."""
    return {
        "size": rounded(rng.lognormal(1, 0.5, rows)) + 1,
        "grade": rng.integers(1, 5, rows),
        "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        "firm": labels(rng, rows, "f", rows // rng.integers(6, 15), rare=rng.random() < 0.3),
        "town": labels(rng, rows, "t", rng.integers(4, 12), rare=False),
        "period": rng.permutation(rows) // rng.choice([1, 3]),
        "weight": rounded(rng.uniform(0.2, 3, rows)) * (rng.random(rows) > 0.03),
        "repeats": rng.integers(0, 4, rows),
        "exposure": rounded(rng.uniform(0.5, 2, rows)),
    }


def score_of(rng, table):
    """A standardised signal to which every column adds something."""
    score = np.zeros(len(table))
    for name in table.columns.intersection([*NUMBERS, "size"]):
        score += rng.normal() * np.tanh((table[name] - table[name].mean()) / table[name].std())
    for name in table.columns.intersection([*TEXTS, *GROUPS, "grade"]):
        codes = table[name].factorize()[0]
        score += rng.normal(0, 0.7, codes.max() + 1)[codes]
    return np.asarray((score - score.mean()) / score.std())


def target(rng, kind, score):
    rows = len(score)
    if kind == "two classes":
        return np.where(score + rng.logistic(size=rows) > 0, "yes", "no")
    if kind == "classes":
        utilities = np.outer(score, [-0.6, 0, 0.6]) + rng.gumbel(size=(rows, 3))
        return np.array(["low", "mid", "top"])[utilities.argmax(axis=1)]
    if kind == "counts":
        return rng.poisson(np.exp(1 + score / 2))
    if kind == "positive":
        return rounded(rng.gamma(3, np.exp(score / 2))) + STEP
    return np.round((score + rng.standard_t(5, rows)) * 4096) / 4096


def draw_table(rng, target_kind, call):
    """`call` is the text of the call to `fit`. The target, "y", is the last column."""
    wide = rng.random() < 0.08
    rows = 500 if wide else int(rng.choice([60, 150, 500]))
    table = pd.DataFrame({"a": numbers(rng, rows), "b": numbers(rng, rows)})
    table["income"] = rng.integers(20_000, 200_000, rows)
    for name in TEXTS:
        table[name] = labels(rng, rows, name, rng.integers(2, 5), rare=rng.random() < 0.15)
    for name, values in optional_columns(rng, rows).items():
        if re.search(rf"\b{name}\b", call):
            table[name] = values
    y = target(rng, target_kind, score_of(rng, table))
    for name in ("a", "g", "firm"):
        if name in table and rng.random() < 0.25:
            table.loc[rng.random(rows) < rng.choice([0.02, 0.2]), name] = None
    awkward = {"copy": table.b * 2, "empty": np.nan, "seven": 7.0, "same": "k"}
    table = table.assign(**{name: cells for name, cells in awkward.items() if rng.random() < 0.15})
    if wide:
        table = table.assign(**{f"v{j}": rounded(rng.normal(size=rows)) for j in range(30)})
    if re.search(r"\by2\b", call):
        table["y2"] = target(rng, target_kind, rng.normal(size=rows))
    return table.assign(y=y)
