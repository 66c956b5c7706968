"""A model trained on value labels predicts from a table of the labels, or of their codes."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import slopewise as sw

CODES = np.arange(60) % 3 + 1


def trained(labels, folder):
    """The model, the table of codes, and the predictions for the labelled file."""
    x, noise = np.random.default_rng(0).normal(size=(2, len(CODES)))
    table = pd.DataFrame({"x": x, "q": CODES, "y": x + CODES**2 + noise})
    path = folder / "survey.dta"
    table.to_stata(path, write_index=False, value_labels={"q": dict(enumerate(labels, 1))})
    model = sw.fit(path)
    return model, table, model.predict(path)


def quietly(model, data):
    with warnings.catch_warnings(action="error"):
        return model.predict(data)


@pytest.mark.parametrize("labels", [["0", "1", "2+"], ["None", "NA", "?"]])
def test_a_column_of_codes_is_read_as_codes(labels, tmp_path):
    model, table, expected = trained(labels, tmp_path)
    assert_allclose(quietly(model, table), expected)
    files = [tmp_path / "first.csv", tmp_path / "second.csv"]
    table[:1].to_csv(files[0], index=False)
    table[1:].astype({"q": float}).to_csv(files[1], index=False)
    assert_allclose(quietly(model, files), expected)


def test_a_column_of_labels_is_read_as_labels(tmp_path):
    labels = np.array(["0", "1", "2+"])
    model, table, expected = trained(labels.tolist(), tmp_path)
    assert_allclose(quietly(model, table.assign(q=labels[CODES - 1])), expected)


def test_a_column_that_fits_both_readings_gets_a_warning(tmp_path):
    model, table, expected = trained(["3", "1", "2"], tmp_path)
    with pytest.warns(UserWarning, match="may hold value labels or their codes"):
        model.predict(table)
    assert_allclose(quietly(model, pd.read_stata(tmp_path / "survey.dta")), expected)


def test_a_missing_code_is_not_the_label_na(tmp_path):
    model, table, expected = trained(["None", "NA", "?"], tmp_path)
    marked = model.predict(table[:2].assign(q=["1", "NA"]))
    assert_allclose(marked, model.predict(table[:2].assign(q=[1, np.nan])))
    assert marked[1] != pytest.approx(expected[1])
