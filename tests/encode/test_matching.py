"""New data that is not written the way the training file was."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import slopewise as sw

POINTS, COMMAS = "x,y\n1.5,3\n2.5,5\n", "x;y\n1,5;3\n2,5;5\n"


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (POINTS, "x\n1,5\n2,5\n", [3, 5]),
        (POINTS, "x\n1 500\n", [3000]),
        (POINTS, "x;z\n1.500;a\n", [3]),
        (POINTS, 'x\n1\n""\n3\n', [2, 4, 6]),
        (COMMAS, "x\n1.500\n", [3000]),
        (COMMAS, "x,z\n1.125,2.5\n", [2.25]),
        ("x;y\n1;0,5\n2;1\n", "x\n1,500\n", [0.75]),
        ("town,y\nNew York,2\nLos Angeles,6\n", "town\nNew York\nLos Angeles\n", [2, 6]),
        ("d,y\n13/01/2023,13\n14/01/2023,14\n", "d\n03/02/23\n", [34]),
    ],
)
def test_another_spelling(training, new, expected, write):
    assert_allclose(sw.fit(write(training)).predict(write(new, "new.csv")), expected)


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        ("x,y\n10%,1\n20%,2\n", "x\n25\n", "was in %.*plain numbers"),
        ("x,y\n€1,1\n€2,2\n", "x\n$3\n", "was in €"),
        (POINTS, "x,z\n1,2\n# a remark\n3,4\n", "Passed over empty"),
    ],
)
def test_what_may_mislead_is_a_warning(training, new, message, write):
    model = sw.fit(write(training))
    with pytest.warns(sw.DataWarning, match=message):
        model.predict(write(new, "new.csv"))


def test_a_number_in_a_workbook_has_no_decimal_mark(write, tmp_path):
    pd.DataFrame({"x": [1.125]}).to_excel(tmp_path / "new.xlsx", index=False)
    assert_allclose(sw.fit(write(COMMAS)).predict(tmp_path / "new.xlsx"), [2.25])


def test_a_stored_pandas_index_is_not_the_target(tmp_path):
    table = pd.DataFrame({"x": [1.0, 2, 4], "y": [2.0, 4, 8]}, pd.Index([7, 9, 8], name="key"))
    table.to_parquet(tmp_path / "table.parquet")
    model = sw.fit(tmp_path / "table.parquet")
    assert (model.targets, model.features) == (["y"], ["x"])


@pytest.mark.parametrize("level", ["Zürich", "voilà", "Köln "])
def test_utf_8_is_not_taken_for_the_training_files_encoding(level, write):
    text = f"town,y\n{level},2\nBern,6\n"
    model = sw.fit(sw.read(write(text.encode("cp1252")), encoding="cp1252"))
    assert_allclose(model.predict(write(text.encode("cp1252"), "old.csv")), [2, 6])
    assert_allclose(model.predict(sw.read(write(text, "new.csv"), encoding="utf-8")), [2, 6])
    with pytest.raises(sw.InputError, match=r"in UTF-8 read as cp1252.*utf-8"):
        model.predict(write(text, "new.csv"))


def test_one_row_of_a_frame():
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "kind": list("abab"), "y": [2, 5, 6, 9]})
    assert_allclose(sw.fit(frame).predict(frame.iloc[1]), [5])


def test_unseen_levels_are_named():
    model = sw.fit({"smoker": ["yes", "no"] * 2, "y": [1, 2, 3, 5]})
    with pytest.warns(sw.DataWarning, match='in 3 rows.*: "True", "False"'):
        model.predict({"smoker": ["True", "no", "False", "True"]})


def test_a_level_that_pandas_takes_for_missing_is_a_warning(write):
    path = write("porch,y\n" + "None,1\nOpen,2\nNA,5\n" * 2)
    with pytest.warns(sw.DataWarning, match='"porch".*"None"'):
        sw.fit(path).predict(pd.read_csv(path))


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"built": [0, 1990, 0], "area": [900] * 3}, '"built".*far outside.*2 rows: "0"'),
        ({"built": [1990] * 2, "area": [84, 120]}, '"area".*far outside.*2 rows'),
        ({"built": [2030], "area": [400]}, None),
    ],
)
def test_numbers_far_outside_training_are_a_warning(new, message, recwarn):
    model = sw.fit(
        {"built": [1900, 2010, 1950, 1970], "area": [600, 900, 3000, 1500], "y": range(4)}
    )
    warnings.simplefilter("always")
    model.predict(new)
    assert [bool(re.search(message, str(one.message))) for one in recwarn] == [True] * bool(message)


@pytest.mark.parametrize("new", [{"x": [None], "k": ["a"]}, {"x": [1], "k": ["c"]}])
def test_a_strict_model_refuses_what_it_never_saw(new):
    model = sw.fit({"x": [1, 2, 4], "k": list("aba"), "y": [1, 2, 3]}, missing="error")
    with pytest.raises(sw.InputError, match=r"row 0.*never saw"):
        model.predict(new)


def test_incomplete_rows_are_not_scored_when_they_are_dropped():
    table = pd.DataFrame({"x": [None if k % 3 else k for k in range(120)], "y": range(120)})
    model = sw.fit(table, missing="drop", test=0.25)
    assert model.rows + model.test_metrics["rows"] == 40
    assert model.test_metrics["mse"] < 1e-20


@pytest.fixture
def two_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.uniform(1, 2, 200), "b": rng.uniform(5, 9, 200)})
    return frame, frame.a**2 - frame.b + rng.normal(size=200)


@pytest.mark.parametrize(
    "options", [{"terms": "curve(a)"}, {"terms": "log(a)", "drop": "a"}, {"terms": "auto"}]
)
def test_an_array_is_taken_in_the_order_of_the_training_table(two_columns, options):
    frame, y = two_columns
    model = sw.fit(frame, y, **options)
    assert_allclose(model.predict(frame.to_numpy()), model.predict(frame))


def test_an_array_is_refused_where_two_orders_could_be_meant(two_columns):
    frame, y = two_columns
    model = sw.fit(frame, y, features=["b", "a"])
    with pytest.raises(sw.InputError, match="the order is in doubt"):
        model.predict(frame.to_numpy())


def test_an_array_may_hold_the_unused_columns_too(two_columns):
    frame, y = two_columns
    frame = frame.assign(unused=1.0, y=y)
    model = sw.fit(frame, formula="y ~ b + a")
    assert_allclose(model.predict(frame.to_numpy()), model.predict(frame))
    assert "unused" not in model.encoding.order


def test_a_panel_may_keep_its_unit_and_year_in_the_index(two_columns):
    frame, y = two_columns
    flat = frame.assign(y=y, unit=np.arange(200) // 10, year=2000 + np.arange(200) % 10)
    panel = flat.set_index(["unit", "year"])
    options = {"formula": "y ~ . + year | unit", "cluster": "unit"}
    model, expected = sw.fit(panel, **options), sw.fit(flat, **options)
    assert_allclose(model.std_err, expected.std_err)
    assert_allclose(model.predict(panel), expected.predict(flat))
    assert sw.fit(panel).features == ["a", "b"]
    assert_allclose(sw.fit(panel).predict(frame.to_numpy()), sw.fit(panel).predict(frame))
