"""Dates without separators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import slopewise as sw

DAYS = np.arange(0, 40, 5)


def table(name, spelling, days=DAYS):
    moments = pd.Timestamp("2020-12-18") + pd.to_timedelta(days, unit="D")
    return pd.DataFrame({name: moments.strftime(spelling), "y": 2.0 * days})


@pytest.mark.parametrize(
    ("name", "spelling", "date_format"),
    [
        ("Date", "%Y%m%d", None),
        ("päivä", "%Y%m%d", None),
        ("at", "%Y%m%d%H%M", None),
        ("at", "%Y%m%d%H%M%S", None),
        ("at", "%Y%m%d:%H%M", None),
        ("at", "%Y%m%d:%H%M", "%Y%m%d:%H%M"),
        ("at", "%Y%m%d%H", "%Y%m%d%H"),
        ("at", "%d%m%Y", "%d%m%Y"),
        ("at", "%y%m%d", "%y%m%d"),
        ("at", "%Hh%M %d/%m/%Y", "%Hh%M %d/%m/%Y"),
        ("at", "%d%b%Y:%H:%M:%S", "%d%b%Y:%H:%M:%S"),
    ],
)
def test_they_are_dates_in_a_file_and_in_a_frame(name, spelling, date_format, write):
    days = DAYS + (DAYS % 4 / 4 if "%H" in spelling else 0)
    path = write(table(name, spelling, days).to_csv(index=False))
    for data in (path, pd.read_csv(path)):
        model = sw.fit(sw.read(data, date_format=date_format))
        assert_allclose(model.coef, [2])
        assert_allclose(model.predict(pd.read_csv(path)[3:4]), [2 * days[3]])
        assert_allclose(model.predict(path), 2 * days, atol=1e-6)


def test_months_and_missing_values(write):
    path = write("month,y\n,9\n202012,0\n202101,62\n0,9\n202102,124\n")
    assert_allclose(sw.fit(sw.read(path, na=0), missing="drop").coef, [2])


@pytest.mark.parametrize(
    "values",
    [
        [20_100_101, 20_100_105, 20_100_117, 20_100_130, 20_100_131],
        [20_100_101, 20_100_205, 20_200_317, 20_300_430, 20_304_031],
        [201_001, 201_102, 201_203, 201_304, 201_405],
    ],
)
def test_quantities_stay_numbers(values):
    assert_allclose(sw.fit({"people": values, "y": values}).coef, [1])


@pytest.mark.parametrize("name", ["candidate_votes", "updates"])
def test_a_word_that_merely_holds_date_names_no_dates(name):
    values = [201_001, 201_102, 200_503]
    assert_allclose(sw.fit({name: values, "y": values}).coef, [1])


def test_numeric_and_a_trained_number_keep_them_numbers(write):
    frame = table("Date", "%Y%m%d").astype(int).assign(y=lambda frame: frame.Date - 2e7)
    model = sw.fit(sw.read(frame, numeric="Date"))
    assert_allclose(model.predict(write(frame.to_csv(index=False))), frame.y)


def test_an_impossible_date_is_refused(write):
    with pytest.raises(sw.InputError, match=r'(?s)line 4.*"20210230".*numeric="Date"'):
        sw.fit(write("Date,y\n20201218,1\n20210105,2\n20210230,4\n"))


def test_a_format_that_fits_no_column_is_named(write):
    with pytest.warns(sw.DataWarning, match="fits none of the columns"):
        sw.fit(sw.read(write("x,y\n1,2\n2,5\n"), date_format="%d/%m/%Y"))
