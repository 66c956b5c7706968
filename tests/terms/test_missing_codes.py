import warnings

import numpy as np
import pandas as pd
import pytest

import slopewise as sw


def table_with(code, low, high, column="x"):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.uniform(low, high, 300).round(1) for name in "xy"})
    table.loc[[3, 50, 200], column] = code
    return table


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize(
    ("code", "low", "high"),
    [(-99.9, -20, 35), (-7999, 0, 20_000), (9999, 10, 900), (-200, 1, 12), (1e30, 0, 1)],
)
def test_a_code_is_named_with_a_remedy_that_works(code, low, high, column, write):
    table = table_with(code, low, high, column)
    path = write(table.to_csv(index=False))
    with pytest.warns(sw.DataWarning, match="in 3 rows, far from its other values") as caught:
        sw.fit(path)
    remedy = str(caught[0].message).split('na="')[1].split('"')[0]
    assert float(remedy) == code
    assert sw.fit(sw.read(path, na=remedy)).rows == 297


@pytest.mark.parametrize(
    ("value", "low", "high"),
    [(999, 5, 900), (-99, -90, 90), (731.4, 0, 9), (-4.3, 1, 90), (33.3, 28, 33)],
)
def test_ordinary_extremes_are_not(value, low, high):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert sw.fit(table_with(value, low, high)).rows == 300
