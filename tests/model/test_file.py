import json
import pickle
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import COMBINATIONS, PENGUINS, ROOT, draw

import slopewise as sw

FIXTURES = sorted((ROOT / "tests/fixtures").glob("model-v1-*.json"))


@pytest.mark.parametrize(("loss", "penalty"), COMBINATIONS, ids=str)
def test_a_round_trip_is_exact(loss, penalty, tmp_path):
    X, y = draw(loss)
    model = sw.fit(np.column_stack([X, X[:, 0]]), y, loss=loss, penalty=penalty, test=0.1)
    model.save(tmp_path / "first.json")
    loaded = sw.load(tmp_path / "first.json")
    loaded.save(tmp_path / "second.json")
    assert (tmp_path / "first.json").read_bytes() == (tmp_path / "second.json").read_bytes()
    assert_array_equal(loaded.parameters, model.parameters)
    assert loaded.summary() == model.summary() == pickle.loads(pickle.dumps(model)).summary()


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_version_1_files_open_whole(path, tmp_path):
    model = sw.load(path)
    expected = json.loads((path.parent / "predictions-v1.json").read_text())[path.stem]
    assert_allclose(
        (model.predict_proba if model.classes else model.predict)(PENGUINS)[:5], expected
    )
    model.save(tmp_path / "again.json")
    assert holds(json.loads((tmp_path / "again.json").read_text()), json.loads(path.read_text()))


def holds(new, old):
    """Whether all of the old record is in the new one, and what is added to it is empty."""
    if isinstance(old, dict):
        return all(holds(new[k], old[k]) if k in old else not new[k] for k in old | new)
    return (
        all(map(holds, new, old)) and len(new) == len(old) if isinstance(old, list) else new == old
    )


def test_a_model_cannot_be_changed():
    model = sw.fit(*draw("squared"))
    with pytest.raises(ValueError, match="read-only"):
        model.coef[0] = 1
    with pytest.raises(AttributeError):
        model.cost = 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "a,b\n1,2", "not a slopewise model"),
        (lambda text: "{}", "not a slopewise model"),
        (lambda text: text.replace('"version":1', '"version":99'), "Upgrade slopewise"),
        (lambda text: text.replace('"parameters":[[', '"parameters":[[1,', 1), "parameters"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(change, message, write):
    with pytest.raises(sw.InputError, match=message):
        sw.load(write(change(FIXTURES[0].read_text()), "model.json"))


@pytest.mark.parametrize("seed", range(300))
def test_a_mangled_model_works_or_is_refused(seed, write):
    rng = random.Random(seed)
    file = json.loads(rng.choice(FIXTURES).read_text())
    holder, key = file, "model"
    while (
        isinstance(holder[key], dict | list)
        and holder[key]
        and (holder is file or rng.random() < 0.8)
    ):
        holder = holder[key]
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    if seed % 4:
        holder[key] = rng.choice([None, -1, 0, 1e300, 10**30, "text", "", [], [[]], [1], {}, True])
    else:
        del holder[key]
    try:
        with np.errstate(all="ignore"):
            model = sw.load(write(json.dumps(file), "model.json"))
            assert model.summary()
            assert len(model.predict(PENGUINS)) == 344
    except sw.InputError:
        pass


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    model, path = sw.fit(*draw("squared")), tmp_path / "model.json"
    path.write_text("old")

    def fail(value):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("slopewise.model.file.encode", fail)
    with pytest.raises(sw.InputError, match="No space left"):
        model.save(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("model.json", "old")]


def test_infinity_in_a_row_of_no_weight_leaves_no_trace(tmp_path):
    data = {"x": [1, 2, 3, 4, np.inf], "w": [1, 1, 1, 1, 0], "y": [1, 2, 4, 4, 5]}
    sw.fit(data, weights="w").save(tmp_path / "model.json")
    assert sw.load(tmp_path / "model.json").predict({"x": [None]}) == pytest.approx([2.75])
