"""Huber's automatic scale."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import slopewise as sw


@pytest.mark.parametrize("seed", range(4))
def test_of_many_best_median_fits_it_takes_the_analytic_centre(seed):
    """Each level has an even number of observations, so its median lies anywhere between two."""
    rng = np.random.default_rng(seed)
    y = np.sort(rng.standard_t(3, (12, 4)), axis=1)
    counts = np.tile([1, 3, 2, 2], (12, 1))
    distances = []
    for values, repeats in zip(y, counts, strict=True):
        centre = brentq(
            lambda at, values=values, repeats=repeats: (repeats / (at - values)).sum(),
            values[1] + 1e-12,
            values[2] - 1e-12,
        )
        distances += np.abs(values - centre).repeat(repeats).tolist()
    expected = 1.345 * np.quantile(distances, 0.5, method="inverted_cdf") / 0.6745

    table = pd.DataFrame({"g": np.repeat(list("abcdefghijkl"), 4), "y": y.ravel()})
    counted = sw.fit(table, loss="huber", counts=counts.ravel())
    written_out = sw.fit(table.loc[table.index.repeat(counts.ravel())][::-1], loss="huber")
    assert counted.loss_parameters == pytest.approx([expected], rel=1e-6)
    assert written_out.loss_parameters == pytest.approx([expected], rel=1e-6)
