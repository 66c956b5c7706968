"""Feather and ARFF files, as programs write them."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import slopewise as sw


def test_feather_with_a_column_from_cut(tmp_path):
    x = np.arange(30.0)
    frame = pd.DataFrame({"x": x, "band": pd.cut(x, [-1, 5, 12, 40]), "y": np.sin(x)})
    frame.assign(lists=[[1]] * 30).to_feather(path := tmp_path / "t.feather")
    assert_allclose(sw.fit(path, features="x", target="y").coef, sw.fit(frame[["x", "y"]]).coef)
    model, expected = sw.fit(path, drop="lists"), sw.fit(frame)
    assert model.features == expected.features
    assert_allclose(model.coef, expected.coef)


HEADER = """% A remark, with a comma
@RELATION 'house prices'
@attribute town {Rome, 'New York', "L'Aquila", 'a, b'}
@attribute "built on" DATE "dd/MM/yyyy"
@attribute note string
@attribute y numeric
@data
"""
ROWS = [
    ["Rome", "01/02/2020", "plain", "1"],
    ["'New York'", "'02/02/2020'", "'it\\'s, 5%'", "13"],
    ['"L\'Aquila"', "03/02/2020", "?", "25"],
    ["'a, b'", "04/02/2020", "''", "37"],
    ["'Rome'", "05/02/2020", "x", "9"],
    ["Rome", "06/02/2020", "x", "?"],
]


@pytest.mark.parametrize("sep", [",", " , ", "\t", " "])
@pytest.mark.parametrize("end", ["\n", " % so, there\r\n\r\n", ",{1}\n"])
def test_arff_that_quotes_only_some_values(sep, end, write):
    end = end.replace(",{", sep + "{")
    model = sw.fit(write(HEADER + "".join(sep.join(row) + end for row in ROWS)), drop="note")
    assert model.features == ["town=New York", "town=L'Aquila", "town=a, b", "built on"]
    assert_allclose(model.coef, [10, 20, 30, 2])


NUMBERS = "@relation t\n@attribute x real\n@attribute y real\n@data\n"


def test_the_weights_of_arff_rows_are_never_ignored(write):
    path = write(NUMBERS + "1,1,{5}\n2,3\n3,2, {0.5}\n4,7\n")
    with pytest.raises(sw.InputError, match='weights="instance_weight"'):
        sw.fit(path)
    model = sw.fit(path, weights="instance_weight")
    slope, intercept = np.polyfit([1, 2, 3, 4], [1, 3, 2, 7], 1, w=np.sqrt([5, 1, 0.5, 1]))
    assert_allclose(model.predict(path), intercept + slope * np.arange(1, 5))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,2\n{0 1, 1 3}\n", "line 6 is a sparse row"),
        ("1,2\n\n1,2,3\n", "line 7 has 3 values"),
        ("1,2\nten,3\n", 'line 6 has "ten" for "x"'),
    ],
)
def test_arff_is_refused_with_the_true_cause(rows, message, write):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(write(NUMBERS + rows))


def test_long_identifiers_stay_apart(write, tmp_path):
    k = np.arange(24)
    ids = [10**19 + number for number in (k % 4).tolist()]
    frame = pl.DataFrame({"g": map(str, ids), "x": k % 4 + k % 3, "y": 9 * (k % 4) + k % 3})
    header = NUMBERS.replace("@attribute x", "@attribute g integer\n@attribute x")
    write(header + frame.write_csv(include_header=False), "arff")
    frame.to_pandas().to_excel(tmp_path / "book.xlsx", index=False)
    frame.with_columns(g=pl.Series(map(decimal.Decimal, ids))).write_parquet(tmp_path / "decimal")
    frame.with_columns(g=pl.Series(ids, dtype=pl.UInt64)).write_ipc(tmp_path / "arrow")
    for path in tmp_path.iterdir():
        assert_allclose(sw.fit(path, absorb="g").coef, [1], err_msg=path.name)
