"""JSON lines and JSON lists of rows."""

import gzip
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
@pytest.mark.parametrize("first", [{}, {"y": 1}, {"b": 1}, {"a": 1, "y": 2}, {"a": 1, "b": 2}])
def test_a_key_that_the_first_row_lacks_keeps_its_place(spell, first, write):
    rows = [{"a": k, "b": k * k % 7, "y": k % 5} for k in range(12)]
    model = sw.fit(write(spell([first, *rows])), missing="drop")
    assert (model.features, model.targets, model.rows) == (["a", "b"], ["y"], 12)


@both_forms
def test_nan_null_and_an_absent_key_are_missing(spell, write):
    rows = [{"x": x, "y": 2 * x} for x in range(5)]
    rows[2:2] = [{"x": float("nan"), "y": 1}, {"y": 7}, {"y": 14, "x": 7}, {"x": None, "y": 3}]
    model = sw.fit(write(spell(rows)), missing="drop")
    assert model.rows == 6
    assert_allclose(model.coef, [2])


@both_forms
@pytest.mark.parametrize("first", [10**17, 2**63, 10**45])
def test_long_identifiers_stay_apart(spell, first, write):
    rows = [{"g": first + k % 4, "x": k % 4 + k % 3, "y": 9 * (k % 4) + k % 3} for k in range(24)]
    rows.append({"g": None, "x": 1, "y": 0})
    assert_allclose(sw.fit(write(spell(rows)), absorb="g").coef, [1])


@both_forms
def test_a_nested_field_matters_only_if_it_is_used(spell, write):
    path = write(spell([{"tags": {f"k{k}": k}, "x": k, "y": 2 * k} for k in range(8000)]))
    assert_allclose(sw.fit(path, drop="tags").coef, [2])
    with pytest.raises(sw.InputError, match=r'"tags" holds nested JSON.*drop="tags"'):
        sw.fit(path)


def test_rows_whose_keys_all_differ(write):
    path = write(as_lines([{"x": k, "y": 2 * k, f"k{k}": 1} for k in range(3000)]))
    assert_allclose(sw.fit(path, features="x", target="y").coef, [2])
    with pytest.raises(sw.InputError, match=r"3,002 different keys.*features="):
        sw.fit(path)


def test_a_compressed_file_may_not_swell_without_limit(write):
    piece = gzip.compress(b'{"x": 1, "y": 2}\n' * 500_000)
    with pytest.raises(sw.InputError, match=r"over 100 times its size.*Unpack"):
        sw.fit(write(piece * 400))


def test_other_shapes_and_encodings(write):
    rows = [{"k": "éü"[k % 2], "y": 3 * (k % 2) + 2} for k in range(6)]
    indented = "".join(json.dumps(row, indent=2, ensure_ascii=False) for row in rows)
    assert_allclose(sw.fit(write(indented)).coef, [3])
    model = sw.fit(sw.read(path := write(indented.encode("utf-16")), encoding="utf-16"))
    assert_allclose(model.predict(path), [2, 5] * 3)
    with pytest.raises(sw.InputError, match=r'one nested object.*orient="records"'):
        sw.fit(write(json.dumps({"data": rows})))
