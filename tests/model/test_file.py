import json
import pickle
import random

import numpy as np
import pytest
from fixtures import make_v2_models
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
    assert_saved_whole(model, path, tmp_path)


@pytest.mark.parametrize("name", make_v2_models.MODELS)
def test_version_2_files_open_whole(name, tmp_path):
    path, table = ROOT / f"tests/fixtures/model-v2-{name}.json", make_v2_models.table()
    expected = json.loads((path.parent / "predictions-v2.json").read_text())[name]
    assert_saved_whole(sw.load(path), path, tmp_path)
    for model in (sw.load(path), sw.load(tmp_path / "again.json")):
        assert model.features == expected["features"]
        predictions = (model.predict_proba if model.classes else model.predict)(table)
        assert_allclose(predictions[:12], expected["predictions"], rtol=1e-12)
        assert model.summary()
        assert model.evaluate(table)["rows"]


#: The keys that format 3 writes in another way, which the predictions and features check.
REWRITTEN = {
    "terms",
    "knots",
    "calendar",
    "weights",
    "counts",
    "offset",
    "time",
    "clusters",
    "strict",
}


def assert_saved_whole(model, old_path, folder):
    model.save(folder / "again.json")
    new, old = (json.loads(path.read_text()) for path in (folder / "again.json", old_path))
    assert new["version"] == 3
    assert holds(new["model"], old["model"])


def holds(new, old):
    """Whether all of the old record is in the new one."""
    if isinstance(old, dict):
        return all(holds(new[key], old[key]) for key in old.keys() - REWRITTEN)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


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


@pytest.fixture(scope="module")
def saved_models(tmp_path_factory):
    """The text of files of every version, each with a table that it predicts."""
    table, path = make_v2_models.table(), tmp_path_factory.mktemp("models") / "model.json"
    found = [(fixture.read_text(), PENGUINS) for fixture in FIXTURES[:3]]
    for fixture in sorted(FIXTURES[0].parent.glob("model-v2-*.json")):
        sw.load(fixture).save(path)
        found += [(fixture.read_text(), table), (path.read_text(), table)]
    formula = "I(y/p) ~ poly(p, 2):g + scale(a):I(k > 2) + factor(k) + k + offset(sqrt(p))"
    sw.fit(table, formula=formula).save(path)
    return found + [(path.read_text(), table)] * 3


@pytest.mark.parametrize("seed", range(300))
def test_a_mangled_model_works_or_is_refused(seed, write, saved_models):
    rng = random.Random(seed)
    text, table = rng.choice(saved_models)
    file = json.loads(text)
    holder, key = (file["model"], "encoding") if seed % 2 else (file, "model")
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
            assert len(model.predict(table)) in (344, make_v2_models.ROWS)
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
