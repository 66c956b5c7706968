"""A target with the data's index in another order is refused, however its levels are arranged."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import slopewise as sw


def panel(names, years=range(2000, 2005)):
    index = pd.MultiIndex.from_product([range(5), years], names=names)
    return pd.DataFrame(np.random.default_rng(0).normal(size=(25, 2)), index, ["x", "y"])


@pytest.mark.parametrize(
    ("table", "order"),
    [
        (panel(["g", "year"]), ["g", "year"]),
        (panel(["g", "year"], years=range(5)), ["g", "year"]),
        (panel([None, None]), [1, 0]),
        (panel(["g", None]), [1, 0]),
    ],
)
def test_swapped_levels(table, order):
    data, swapped = table[["x"]], table.y.swaplevel()
    expected = sw.fit(data, table.y).coef
    assert_allclose(sw.fit(data, swapped).coef, expected)
    for ascending in (True, False):
        shuffled = swapped.sort_index(ascending=ascending)
        with pytest.raises(sw.InputError, match="different orders") as refusal:
            sw.fit(data, shuffled)
        assert f".reorder_levels({order}).loc[data.index]" in str(refusal.value)
        assert_allclose(sw.fit(data, shuffled.reorder_levels(order).loc[data.index]).coef, expected)


def test_a_dropped_level():
    table = panel(["g", "year"])
    data, y = table[["x"]], table.y.droplevel("g")
    assert_allclose(sw.fit(data, y).coef, sw.fit(data, table.y).coef)
    with pytest.raises(sw.InputError, match="different orders"):
        sw.fit(data, y.sort_index())
