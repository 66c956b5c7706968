"""JSON lines and JSON lists of rows."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slopewise as sw


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


both_forms = pytest.mark.parametrize("spell", [as_lines, json.dumps])


@both_forms
@pytest.mark.parametrize("width", [3, 33, 70])
def test_columns_come_in_the_order_of_the_file(spell, width, write):
    rng = np.random.default_rng(0)
    names = [f"k{number}" for number in rng.permutation(width)]
    rows = [dict(zip(names, row, strict=True)) for row in rng.normal(size=(90, width)).tolist()]
    model = sw.fit(write(spell(rows)))
    assert (model.features, model.targets) == (names[:-1], names[-1:])


@both_forms
def test_nan_null_and_an_absent_key_are_missing(spell, write):
    rows = [{"x": x, "y": 2 * x} for x in range(5)]
    rows[2:2] = [{"x": float("nan"), "y": 1}, {"y": 7}, {"y": 14, "x": 7}, {"x": None, "y": 3}]
    model = sw.fit(write(spell(rows)), missing="drop")
    assert model.rows == 6
    assert_allclose(model.coef, [2])
