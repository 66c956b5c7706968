"""Seeded random tables for the playground."""

import numpy as np

KINDS = ("line", "curve", "boundary")
NAMES = ("전용 면적", "방과 화장실과 창고와 다락의 수를 모두 더하여 해마다 새로 센 값")


def random_table(seed):
    """Columns by name, the target last. Units run from 1e-6 to 1e9, and rows from 3 to 5,000."""
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % 3]
    rows = int(rng.choice([3, 8, 40, 150, 5000]))
    width = 2 if kind == "boundary" else 1
    plain = rng.normal(size=(rows, width))
    X = (plain + rng.choice([0, 3, 200], width)) * 10 ** rng.uniform(-6, 9, width)
    signal = plain @ rng.normal(size=width) + rng.choice([0.05, 1]) * rng.normal(size=rows)
    table = dict(zip(NAMES, X.T, strict=False))
    if kind == "line":
        return table | {"가격": (signal + rng.choice([0, 5, 1000])) * 10 ** rng.uniform(-6, 9)}
    return table | {"결과": np.where(signal > np.median(signal), "합격", "불합격")}
