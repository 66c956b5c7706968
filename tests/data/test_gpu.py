import sys

import numpy as np
import pandas as pd
import pytest
import strict_cupy
from fixtures import make_cupy
from numpy.testing import assert_allclose
from problems import COMBINATIONS, draw, objective

import slopewise as sw
from slopewise.arrays import on_gpu
from slopewise.data import block
from slopewise.data.device import cupy as load_cupy

try:
    CARD = load_cupy()
except sw.InputError:
    CARD = None


@pytest.fixture
def cupy(monkeypatch):
    if CARD is None:
        monkeypatch.setitem(sys.modules, "cupy", strict_cupy)
    return CARD or strict_cupy


@pytest.mark.skipif(CARD is not None, reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_an_error():
    with pytest.raises(sw.InputError, match=r"slopewise\[gpu\]|No CUDA GPU"):
        sw.fit([1, 2, 3], [1, 2, 4], device="cuda")


@pytest.mark.parametrize("rows", [300, 120_000])
@pytest.mark.parametrize(("loss", "penalty"), COMBINATIONS, ids=str)
def test_the_gpu_finds_what_the_cpu_does(loss, penalty, rows, cupy, monkeypatch):
    monkeypatch.setattr("slopewise.data.tuning.GPU_BLOCK_BYTES", 3_000_000)
    X, y = draw(loss, rows)
    here = sw.fit(X, y, loss=loss, penalty=penalty)
    there = sw.fit(cupy.asarray(X), cupy.asarray(y), loss=loss, penalty=penalty)
    assert objective(there, X, y) == pytest.approx(objective(here, X, y), rel=1e-8)
    for key in {"mae", "r2", "auc", "accuracy"} & set(here.metrics):
        assert there.metrics[key] == pytest.approx(here.metrics[key], rel=1e-3)
    if penalty is None:
        assert_allclose(there.std_err, here.std_err, rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize(
    "options",
    [
        {"test": 0.3},
        {"penalty": sw.Lasso("cv")},
        {"se": "robust", "weights": np.arange(300) % 3},
        {"counts": np.arange(300) % 3, "test": "cv"},
        {"cluster": np.arange(300) % 30, "test": 0.2},
        {"time": np.arange(300), "weights": 1 + np.arange(300) % 3},
        {"weights": 1 + np.arange(300) % 3},
        {"solver": sw.Descent(epochs=20)},
        {"solver": sw.Descent(lr=1e-5, epochs=2, batch_size=64, optimizer="adam")},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_work_on_the_gpu(loss, options, cupy):
    X, y = draw(loss, 300)
    if "solver" not in options:
        X = np.column_stack([X, X[:, 0] + 1e9])  # far off, and redundant
    here = sw.fit(X, y, loss=loss, **options)
    for there in (
        sw.fit(X, y, loss=loss, device="cuda", **options),
        sw.fit(cupy.asarray(X), y, loss=loss, **options),
    ):
        assert there.cost == pytest.approx(here.cost, rel=1e-6)
        if here.inference:
            assert_allclose(there.std_err, here.std_err, rtol=1e-4)


@pytest.mark.skipif(CARD is None, reason="no GPU")
def test_tensors_stay_on_the_card():
    import torch

    X, y = draw("logistic")
    X = X.astype(np.float32)
    tensor, labels = torch.tensor(X, device="cuda", requires_grad=True), torch.tensor(y).cuda()
    model, here = (
        sw.fit(tensor, labels, class_weight="balanced"),
        sw.fit(X, y, class_weight="balanced"),
    )
    assert_allclose(model.predict_proba(tensor).get(), here.predict_proba(X), rtol=1e-7)
    assert (model.predict(tensor).get() == here.predict(X)).all()
    assert model.evaluate(tensor, labels)["auc"] == pytest.approx(here.metrics["auc"])
    assert_allclose(sw.fit(tensor, labels, device="cpu").coef, sw.fit(X, y).coef)
    assert_allclose(sw.fit(torch.tensor(X), torch.tensor(y)).coef, sw.fit(X, y).coef)


@pytest.mark.parametrize("penalty", [None, sw.Lasso(0.01)])
def test_a_frame_with_levels_goes_to_the_card(penalty, cupy):
    X, y = draw("logistic", 500, 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": list("uvwxy") * 100, "y": y})
    frame.loc[frame.c == "y", "y"] = 1
    here, there = (sw.fit(frame, terms="a:c", penalty=penalty, device=d) for d in ("cpu", "cuda"))
    assert there.status == here.status
    assert_allclose(there.coef, here.coef, rtol=1e-6)


@pytest.mark.parametrize("levels", [0, 400])
def test_a_large_frame_goes_to_the_card(levels, cupy):
    X, y = draw("logistic", 40_000, 2)
    frame = pd.DataFrame(X)
    if levels:  # of which some are rare, and of one class
        frame["c"] = pd.Categorical(np.random.default_rng(0).zipf(1.5, len(y)) % levels)
    here, there = (sw.fit(frame, y, device=device) for device in ("cpu", "cuda"))
    assert there.separating == here.separating
    assert there.cost == pytest.approx(here.cost, rel=1e-8)


def test_a_bad_cell_on_the_card_is_named(cupy):
    X, y = draw("squared")
    X[7, 2] = np.nan
    with pytest.raises(sw.InputError, match="row 7, column 2"):
        sw.fit(cupy.asarray(X), cupy.asarray(y))


@pytest.fixture
def devices(monkeypatch):
    """Whether each Gram matrix so far was formed on the card."""
    seen, gram = set(), block.Block.gram

    def spy(self, *arguments):
        seen.add(on_gpu(self.y))
        return gram(self, *arguments)

    monkeypatch.setattr(block.Block, "gram", spy)
    return seen


@pytest.mark.parametrize("options", [{"terms": "x1:x2"}, {"drop": "x2"}, {"missing": "drop"}])
@pytest.mark.parametrize("as_dict", [False, True])
def test_columns_on_the_card_are_fitted_on_the_card(options, as_dict, cupy, devices):
    X, y = draw("squared")
    here = sw.fit(X, y, **options)
    data = cupy.asarray(X)
    if as_dict:
        data = {f"x{j + 1}": data[:, j] for j in range(X.shape[1])}
    devices.clear()
    there = sw.fit(data, cupy.asarray(y), **options)
    assert devices == {True}
    assert_allclose(there.coef, here.coef)
    assert_allclose(there.predict(data).get(), here.predict(X))


def test_a_curve_of_data_on_the_card_is_refused_by_name(cupy):
    X, y = draw("squared")
    with pytest.raises(sw.InputError, match="A GPU cannot take curves"):
        sw.fit(cupy.asarray(X), y, terms="curve(x1)")
    moved = sw.fit(cupy.asarray(X), y, terms="curve(x1)", device="cpu")
    assert_allclose(moved.coef, sw.fit(X, y, terms="curve(x1)").coef)


@pytest.mark.parametrize(
    "call",
    [
        lambda array: np.ones(3, like=array),
        lambda array: array.take([0], mode="clip"),
        lambda array: np.minimum.reduce(array),
        lambda array: np.add(array, 1, where=True),
        lambda array: array + np.ones(3),
        lambda array: array.setflags(write=False),
    ],
)
def test_the_stand_in_refuses_what_the_card_does(call, cupy):
    with pytest.raises((TypeError, AttributeError, NotImplementedError)):
        call(cupy.asarray(np.ones(3)))


def test_the_stand_in_offers_nothing_that_the_installed_cupy_lacks():
    real = make_cupy.describe(pytest.importorskip("cupy"))
    if real["version"] != strict_cupy.REAL["version"]:
        pytest.skip("the fixture records another version of CuPy")
    for part in ("functions", "members"):
        for name in real[part].keys() & strict_cupy.REAL[part].keys():
            assert real[part][name] == strict_cupy.REAL[part][name], name
