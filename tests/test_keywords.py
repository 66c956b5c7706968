"""Random mixes of the keywords: each gives a right result or a clear refusal, and none is
ignored."""

import os

import msgspec
import numpy as np
import pandas as pd
import pytest
from grid import target
from numpy.testing import assert_allclose

import slopewise as sw

LOSSES = ["squared", "logistic", "poisson", "gamma", "huber", "softmax", "absolute"]
CHOICES = {
    "weights": ["w"],
    "counts": ["n"],
    "offset": ["log(w)"],
    "cluster": ["firm", ["firm", "kind"]],
    "time": ["day"],
    "absorb": ["firm", ["firm", "weekday(day)"]],
    "terms": ["auto", "curve(a)", ["pool(firm)", "curve(b):kind"], ["a:kind", "month(day)"]],
    "penalty": [sw.Ridge(0.1), sw.Lasso("cv"), sw.Ridge("cv")],
    "test": [0.25, "cv"],
    "se": ["HC3", "robust", None],
    "solver": [sw.Descent(epochs=5)],
    "missing": ["drop"],
}


def drawn(seed):
    rng = np.random.default_rng(seed)
    loss, firm = LOSSES[seed % len(LOSSES)], rng.integers(0, 12, 360)
    table = pd.DataFrame(rng.normal(size=(360, 2)), columns=["a", "b"]).assign(
        kind=rng.choice(list("uvwx"), 360), firm=firm, w=rng.uniform(1, 3, 360),
        n=rng.integers(0, 4, 360), day=np.datetime64("2020-01-01") + rng.integers(0, 700, 360),
    )  # fmt: skip
    table["y"] = target(rng, loss, np.sin(2 * table.a.to_numpy()) + rng.normal(size=12)[firm] / 3)
    table.loc[::11, "b"] = np.nan
    names = rng.choice(list(CHOICES), rng.integers(2, 6), replace=False)
    options = {str(name): CHOICES[name][rng.integers(len(CHOICES[name]))] for name in names}
    return table, options, {"target": "y", "features": ["a", "b", "kind"], "loss": loss}


def fit(table, base, options):
    """Cross-validation takes 3 folds. Nested in another, that is 16 fits where 5 would be 36."""
    chooses_alpha = getattr(options.get("penalty"), "alpha", None) == "cv"
    if chooses_alpha or options.get("test") == "cv":
        options = options | {"folds": 3}
    return sw.fit(table, **base, **options)


def outputs(model, table):
    return model.predict_proba(table) if model.classes else model.predict(table)


def fingerprint(model):
    errors = model.inference and np.nan_to_num(model.inference.std_err).tolist()
    return model.parameters.tolist(), errors, model.test_metrics


@pytest.mark.parametrize("seed", range(int(os.environ.get("STRESS", 120))))
def test_a_mix_of_keywords(seed, tmp_path):
    table, options, base = drawn(seed)
    try:
        model = fit(table, base, options)
    except sw.InputError as error:
        assert any(words in str(error) for words in ("cannot", "Leave out", "softmax ignores"))  # noqa: PT017
        return
    assert model.status == "converged" or "solver" in options or model.separating
    model.save(tmp_path / "model.json")
    loaded = sw.load(tmp_path / "model.json")
    assert (outputs(loaded, table) == outputs(model, table)).all()
    assert loaded.summary() == model.summary()
    parts = model.explain(table).drop("output", strict=False).sum_horizontal()
    assert_allclose(parts, model.scorer.apply(table, np.transpose).T.ravel(), atol=1e-9)
    assert model.effects(table)["estimate"].is_finite().all()

    if "counts" in options and "terms" not in options and model.loss != "absolute":
        written = table.loc[table.index.repeat(table.n)]
        other = fit(written, base, options | {"counts": None})
        assert_allclose(outputs(other, table), outputs(model, table), 1e-3, 1e-3)

    # Each keyword changes something, unless all that it could change is switched off.
    name = list(options)[seed % len(options)]
    idle = name in ("cluster", "time", "se") and not (model.inference and "se" not in options)
    idle |= name == "time" and "cluster" in options
    idle |= name in ("test", "penalty") and {"se", "cluster"} <= set(options)  # refused without it
    if not idle:
        other = fit(table, base, {key: value for key, value in options.items() if key != name})
        assert fingerprint(other) != fingerprint(model)


def test_a_damaged_model_file_opens_or_is_refused(tmp_path):
    table, _, base = drawn(2)
    rng, path, refused = np.random.default_rng(0), tmp_path / "model.json", 0
    options = {
        "terms": ["curve(a)", "curve(b):kind", "month(day)"],
        "absorb": "firm:kind",
        "test": "cv",
    }
    sw.fit(table, **base, **options, cluster="firm", folds=2).save(path)
    saved = path.read_bytes()
    for _ in range(600):
        file = msgspec.json.decode(saved)
        node = file["model"]
        node = node["encoding"] if rng.random() < 0.4 else node
        while True:
            key = rng.choice(list(node)) if isinstance(node, dict) else rng.integers(len(node))
            if not (isinstance(node[key], dict | list) and node[key]) or rng.random() < 0.15:
                break
            node = node[key]
        node[key] = [None, -1, 0, 1e308, "x", [], [0], {}, True][rng.integers(9)]
        path.unlink()  # overwriting a file is much slower than writing a new one
        path.write_bytes(msgspec.json.encode(file))
        try:
            with np.errstate(all="ignore"):
                model = sw.load(path)
                assert len(model.predict(table)) == len(table)
                assert model.summary() and len(model.table()) and len(model.absorbed())  # noqa: PT018
        except sw.InputError:
            refused += 1
    assert 300 < refused < 600
