"""A frame's number columns stay one array, which those of a dict do not."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from problems import draw

import slopewise as sw

FRAMES = [pd.DataFrame, pl.DataFrame]


def columns(*kinds):
    X, y = draw("squared", 60, 3)
    inputs = {name: (100 * x).astype(kind) for name, x, kind in zip("abc", X.T, kinds, strict=True)}
    return inputs | {"w": np.arange(60) % 3, "y": y}


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    "kinds", [(float,) * 3, (int, np.float32, float), (np.int32,) * 3], ids=str
)
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"test": 0.3}, {"features": ["c", "a"]}])
@pytest.mark.parametrize("most_copied", [0, 1000])
def test_one_array_gives_the_same_model(frame, kinds, options, most_copied, monkeypatch):
    monkeypatch.setattr("slopewise.readers.frame_parts.MAX_COPIED_CELLS", most_copied)
    data = columns(*kinds)
    short, long = sw.fit(frame(data), **options), sw.fit(data, **options)
    assert (short.features, short.notes, short.rows) == (long.features, long.notes, long.rows)
    assert_allclose(short.std_err, long.std_err)
    assert short.test_metrics == pytest.approx(long.test_metrics)
    backwards = frame(dict(reversed(data.items())))
    assert_allclose(short.predict(backwards), long.predict(data))
    holed = data | {"a": np.full(60, np.nan)}  # which get the training mean
    assert_allclose(short.predict(frame(holed)), long.predict(holed), rtol=1e-6)


@pytest.mark.parametrize("frame", FRAMES)
def test_gaps_and_identifiers_are_still_seen(frame):
    data = columns(float, float, float)
    assert "id" not in sw.fit(frame({"id": np.arange(60)} | data)).features
    data["b"][7] = np.nan
    assert sw.fit(frame(data)).rows == 59
    data["b"][7] = np.inf
    with pytest.raises(sw.InputError, match='row 7: "b" is infinite'):
        sw.fit(frame(data))


@pytest.mark.parametrize("by_column", [False, True])
def test_a_large_frame_is_not_copied(by_column, monkeypatch):
    monkeypatch.setattr("slopewise.data.tuning.SMALL_BYTES", 0)
    monkeypatch.setattr("slopewise.data.tuning.BLOCK_BYTES", 100_000)
    values = np.random.default_rng(0).normal(size=(100_000, 40))
    frame = (
        pd.DataFrame(dict(enumerate(values.T)), copy=False) if by_column else pd.DataFrame(values)
    )
    tracemalloc.start()
    sw.fit(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * values.nbytes


@pytest.mark.parametrize("frame", FRAMES)
def test_a_gap_is_seen_in_a_column_whose_coefficient_is_zero(frame):
    data = columns(float, float, float)
    model = sw.fit(frame(data), penalty=sw.Lasso(100))
    data["b"][7] = np.nan
    with pytest.warns(sw.DataWarning, match='"b" has a missing value'):
        assert_allclose(model.predict(frame(data)), data["y"].mean())


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("kinds", [[float], [float, int]], ids=str)
def test_a_wide_frame_gives_the_model_of_its_dict(frame, kinds):
    rng = np.random.default_rng(0)
    data = {f"x{j}": (100 * rng.normal(size=90)).astype(kinds[j % len(kinds)]) for j in range(30)}
    data |= {"date": 20_200_101.0 + 100 * (np.arange(90) % 12), "y": rng.normal(size=90)}
    model = sw.fit(frame(data))
    assert any('dates in "date"' in note for note in model.notes)
    assert_allclose(model.coef, sw.fit(data).coef)
