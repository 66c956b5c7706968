"""Stata, SPSS and SAS files: value labels, display formats and encodings."""

import datetime
import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import slopewise as sw

DOSES = {1: "low", 2: "mid", 3: "high"}


@pytest.fixture
def save(tmp_path):
    def save(kind, columns, labels=None, **settings):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{kind}"
        if labels:
            settings["variable_value_labels"] = {"x": labels}
        getattr(pyreadstat, f"write_{kind}")(pd.DataFrame(columns), path, **settings)
        return path

    return save


def reloaded(model, path, without=()):
    """After saving. Files of earlier releases lack some of the keys of the format."""
    model.save(path)
    file = json.loads(path.read_text())
    for key in without:
        del file["model"]["encoding"]["format"][key]
    path.write_text(json.dumps(file))
    return sw.load(path)


def test_a_model_of_levels_knows_its_codes(save, tmp_path, run):
    model = sw.fit(save("dta", {"x": [1, 2, 3] * 2, "y": [10, 20, 60] * 2}, DOSES))
    model = reloaded(model, tmp_path / "model.json")
    with pytest.warns(sw.DataWarning, match='"9"'):
        assert_allclose(model.predict(save("dta", {"x": [3, 9, 1]}, DOSES)), [60, 30, 10])
    assert_allclose(model.predict({"x": [3, 1]}), [60, 10])
    assert_allclose(model.predict({"x": ["high", "low"]}), [60, 10])
    renumbered = save("sav", {"x": [1, 2]}, {1: "high", 2: "low"})
    printed = run("predict", tmp_path / "model.json", renumbered, "--keep", "x").out
    label, value = printed.splitlines()[1].split(",")
    assert (label, float(value)) == ("high", pytest.approx(60))


def test_a_scale_with_labelled_ends_stays_what_it_was_in_training(save):
    ends = {1: "never", 5: "always"}
    path = save("sav", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 6, 8, 10]}, ends)
    new = save("sav", {"x": [5, 1]}, ends)
    model = sw.fit(path)
    assert any("some of the values have no label" in note for note in model.notes)
    assert_allclose(model.predict(new), [10, 2])
    assert_allclose(sw.fit(path, categorical="x").predict(new), [10, 2])


def test_codes_that_share_a_label_stay_apart(save, tmp_path):
    labels, y = {1: "yes", 8: "other", 9: "other"}, [1, 2, 6] * 2
    path = save("sav", {"x": [1, 8, 9] * 2, "y": y}, labels)
    model = sw.fit(path)
    assert model.features == ["x=other (8)", "x=other (9)"]
    assert_allclose(model.predict(save("sav", {"x": [9]}, {9: "other"})), [6])
    merged = sw.fit({"x": ["yes", "other", "other"] * 2, "y": y})
    earlier = reloaded(merged, tmp_path / "model.json", without=["value_labels", "file_kind"])
    assert_allclose(earlier.predict(path), [1, 4, 4] * 2)


def test_a_labelled_scale_can_be_a_number(save):
    path = save("dta", {"x": [1, 2, 3] * 2, "y": [2, 4, 6] * 2}, DOSES)
    model = sw.fit(sw.read(path, numeric="x"))
    assert_allclose(model.coef, [2])
    assert_allclose(model.predict(path), [2, 4, 6] * 2)
    assert_allclose(sw.fit(path, target="x", loss="squared").coef, [0.5])
    assert_allclose(sw.fit(path, formula="log(y) ~ log(x)").coef, [1])


def days(*date):
    return (datetime.date(*date) - datetime.date(1970, 1, 1)).days


def test_statas_dates(tmp_path, save):
    declared = {
        "%tm": (733, days(2021, 2, 1)),
        "%tq": (245, days(2021, 4, 1)),
        "%th": (123, days(2021, 7, 1)),
        "%tw": (61 * 52 + 2, days(2021, 1, 15)),
        "%tdDD/NN/CCYY": (22281, days(2021, 1, 1)),
        "%tcDDmonCCYY_HH:MM": (22281.5 * 86_400_000, days(2021, 1, 1) + 0.5),
        "%tcHH:MM": (22281.5 * 86_400_000, 12),
        "%ty": (2021, 2021),
    }
    columns = {f"c{j}": [value, np.nan] for j, (value, _) in enumerate(declared.values())}
    formats = dict(zip(columns, declared, strict=True))
    path = save("dta", columns | {"y": [1, 2]}, variable_format=formats)
    means = [column.mean for column in sw.fit(path).encoding.inputs]
    assert_allclose(means, [expected for _, expected in declared.values()])


def test_a_model_that_took_months_as_numbers_still_does(save):
    columns = {"x": [720, 721, 725], "y": [0, 2, 10]}
    path = save("dta", columns, variable_format={"x": "%tm"})
    assert_allclose(sw.fit(columns).predict(path), columns["y"], atol=1e-9)
    assert_allclose(sw.fit(columns, categorical="x").predict(path), columns["y"], atol=1e-9)


@pytest.mark.parametrize(("kind", "display"), [("sav", "TIME8"), ("xport", "TIME8.")])
def test_a_duration_may_pass_24_hours(kind, display, save, run, tmp_path):
    hours = np.array([1.5, 23, 25.5, 100])
    path = save(kind, {"x": 3600 * hours, "y": 2 * hours + 1}, variable_format={"x": display})
    model = sw.fit(path)
    assert_allclose(model.parameters, [[1, 2]])
    model.save(tmp_path / "model.json")
    assert "\n25:30:00," in run("predict", tmp_path / "model.json", path, "--keep", "x").out


def test_statas_float_has_single_precision(tmp_path):
    a, b, y = np.random.default_rng(0).normal(size=(3, 50)).astype(np.float32)
    frame = pd.DataFrame({"a": a, "b": b, "both": a + b, "y": y})
    frame.to_stata(tmp_path / "t.dta", write_index=False)
    assert list(sw.fit(tmp_path / "t.dta").redundant) == [2]


@pytest.mark.parametrize(("kind", "settings"), [("dta", {"version": 12}), ("sav", {})])
def test_the_encoding_is_used_and_carries_over(kind, settings, save):
    path = save(kind, {"x": ["AAAA", "BBBB"] * 2, "y": [1, 3] * 2}, **settings)
    content = path.read_bytes().replace(b"AAAA", "부산".encode("cp949"))
    path.write_bytes(content.replace(b"BBBB", "서울".encode("cp949")))
    model = sw.fit(sw.read(path, encoding="cp949"))
    assert model.features == ["x=서울"]
    assert_allclose(model.predict(path), [1, 3] * 2)
    if kind == "dta":  # which has been UTF-8 since Stata 14
        assert_allclose(model.predict(save("dta", {"x": ["서울"]})), [3])
