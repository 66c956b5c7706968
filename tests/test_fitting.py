"""Inputs that break other libraries, invariances, and refusals."""

import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import COMBINATIONS, LOSSES, draw, objective
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import slopewise as sw

every_combination = pytest.mark.parametrize(("loss", "penalty"), COMBINATIONS, ids=str)


def outputs(model, X):
    return model.predict_proba(X) if model.classes else model.predict(X)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
def test_huge_offset(loss):
    i = np.arange(30)
    assert sw.fit(1.8e12 + 1000 * i, 7 + 0.5 * i, loss=loss).coef == pytest.approx(
        [5e-4], rel=1e-10
    )


def test_units_in_least_squares():
    X = np.random.default_rng(0).normal(size=(50, 2)) * [1e8, 1]
    assert_allclose(sw.fit(X, X @ [1e-8, 2]).coef, [1e-8, 2], rtol=1e-12)


@pytest.mark.parametrize(("origin", "unit"), [(1e6, 1), (0, 1e-8)])
def test_units_in_logistic(origin, unit):
    x = origin + unit * np.repeat([0, 1], 4)
    model = sw.fit(x, [0, 0, 0, 1, 0, 1, 1, 1])
    assert_allclose(model.predict_proba(x)[:, 1], np.repeat([0.25, 0.75], 4), rtol=1e-8)


def test_float32():
    X = (np.random.default_rng(0).normal(size=(1_000_000, 2)) * [100, 1]).astype(np.float32)
    assert_allclose(sw.fit(X, X[:, 0] + 2 * X[:, 1]).coef, [1, 2], rtol=1e-7)


def test_shifted_copy_is_redundant_and_named():
    a, y = np.array([0.1, 0.4, 0.7, 1.3]), [1, 3, 2, 7]
    with pytest.warns(sw.DataWarning, match='"b" is redundant.*"a"'):
        model = sw.fit({"a": a, "b": a + 5}, y)
    assert_allclose([*model.coef, model.intercept], np.insert(np.polyfit(a, y, 1), 1, 0))
    assert "redundant" in model.summary()


def test_constant_column_with_weights():
    X, weights = np.column_stack([np.arange(4), np.full(4, 0.1)]), [0.3, 0.7, 1.1, 1.9]
    y = 3 * X[:, 0] + 4
    assert_allclose(sw.fit(X, y, weights=weights).parameters, [[4, 3, 0]])
    assert_allclose(sw.fit(X, y, weights=weights, intercept=False).coef, [3, 40])


def test_rows_of_weight_zero_are_absent():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(7, 6)), np.append(rng.normal(size=3), [1e9] * 4)
    model = sw.fit(X, y, weights=[1, 1, 1, 0, 0, 0, 0])
    assert_allclose(model.parameters, sw.fit(X[:3], y[:3]).parameters)
    assert model.rows == 3


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_weights_as_repeats_by_hand(store):
    X, y, weights = store([[0.0], [1], [2]]), [0, 1, 4], [2, 1, 1]
    assert_allclose(sw.fit(X, y, weights=weights).parameters, [[-2 / 11, 21 / 11]])
    lasso = sw.fit(X, y, weights=weights, penalty=sw.Lasso("cv", standardize=False), folds=3)
    assert lasso.path.alphas[0] == pytest.approx(21 / 16)


@pytest.mark.parametrize("dtype", ["f8", ">f8", "f4", "f2", "i1", "u2", "i8", object])
def test_the_callers_arrays_are_read_as_they_are(dtype, small_blocks):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 100, (120, 3)), rng.integers(0, 100, 120)
    expected = sw.fit(X[::-2] * 1.0, y[::-2] * 1.0).coef
    for order in "CF":
        given, target = X.astype(dtype, order=order), y.astype(dtype)
        given.flags.writeable = target.flags.writeable = False
        assert_allclose(sw.fit(given[::-2], target[::-2]).coef, expected)
        assert_array_equal(given, X)


def test_shapes():
    x = np.arange(3)
    both = sw.fit(x, np.column_stack([2 * x, 5 - x]))
    assert_allclose(both.coef, [[2], [-1]])
    assert both.predict([7]).shape == (1, 2)
    column = sw.fit(x, 2.5 * x[:, None])
    assert (column.coef.shape, column.predict(x).shape, type(column.intercept)) == (
        (1,),
        (3,),
        float,
    )


@pytest.mark.parametrize(
    ("y", "loss", "classes"),
    [
        ([0, 1, 0, 1], "logistic", [0, 1]),
        ([-1.0, 1, -1, 1], "logistic", [-1, 1]),
        ([True, False, True, False], "logistic", [False, True]),
        (["b", "a", "b", "a"], "logistic", ["a", "b"]),
        (["b", "a", "c", "a"], "softmax", ["a", "b", "c"]),
        ([1, 2, 1, 2], "squared", None),
    ],
)
def test_the_loss_follows_from_the_target(y, loss, classes):
    model = sw.fit([1, 2, 3, 4], y)
    assert (model.loss, model.classes) == (loss, classes)
    assert [type(label) for label in model.classes or ()] == [
        type(label) for label in classes or ()
    ]


def test_a_few_whole_numbers_suggest_softmax():
    assert "softmax" in sw.fit(np.arange(30), np.arange(30) % 3).notes[0]


@every_combination
def test_units_origins_and_row_order_change_nothing(loss, penalty):
    X, y = draw(loss, 201, seed=1)
    order, moved = (
        np.random.default_rng(0).permutation(len(X)),
        (X + np.array([0, 1e5, -3, 0])) * [1e-9, 1, 1e7, -2],
    )
    first, second = (
        sw.fit(X, y, loss=loss, penalty=penalty),
        sw.fit(moved[order], y[order], loss=loss, penalty=penalty),
    )
    assert_allclose(outputs(second, moved), outputs(first, X), atol=1e-6)
    if penalty is None:
        assert_allclose(
            np.abs(second.coef / second.std_err), np.abs(first.coef / first.std_err), rtol=1e-5
        )


@every_combination
def test_block_size_and_storage_change_nothing(loss, penalty, request):
    X, y = draw(loss, seed=2)
    X[np.median(X, axis=0) > X] = 0
    expected = objective(sw.fit(X, y, loss=loss, penalty=penalty), X, y)
    request.getfixturevalue("small_blocks")
    for data in (X, sparse.csc_matrix(X), pd.DataFrame(X)):
        assert objective(sw.fit(data, y, loss=loss, penalty=penalty), X, y) == pytest.approx(
            expected, rel=1e-9
        )


@every_combination
def test_whole_weights_give_the_estimates_of_repeats(loss, penalty):
    X, y = draw(loss, seed=3)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = sw.fit(X, y, loss=loss, penalty=penalty, weights=weights)
    repeated = sw.fit(X.repeat(weights, axis=0), y.repeat(weights), loss=loss, penalty=penalty)
    assert_allclose(outputs(weighted, X), outputs(repeated, X), atol=1e-6)
    for key in {"mae", "r2", "auc", "accuracy"} & set(weighted.metrics):
        assert weighted.metrics[key] == pytest.approx(repeated.metrics[key], rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES[:5], ids=str)
def test_several_targets_are_fitted_each_on_its_own(loss):
    X, y = draw("poisson")
    Y = np.column_stack([y, 1000 * y[::-1]])
    both = sw.fit(X, Y, loss=loss, penalty=sw.Ridge(0.01))
    for k in range(2):
        assert_allclose(
            both.parameters[k],
            sw.fit(X, Y[:, k], loss=loss, penalty=sw.Ridge(0.01)).parameters[0],
            atol=1e-7,
        )


def test_class_weights_are_row_weights():
    X, y = draw("softmax")
    by_row = (len(y) / 3 / np.bincount(y))[y]
    expected = sw.fit(X, y, loss="softmax", weights=by_row)
    for given in ("balanced", dict(zip(y.tolist(), by_row, strict=True))):
        model = sw.fit(X, y, loss="softmax", class_weight=given)
        assert_allclose([model.coef, model.std_err], [expected.coef, expected.std_err], rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "dtype"), [("squared", "f8"), ("logistic", "f8"), ("logistic", "f4")]
)
def test_a_large_fit_does_not_copy_the_data(loss, dtype):
    rng = np.random.default_rng(0)
    X = rng.random((600_000, 100), dtype)
    y = (X[:, 0] + rng.random(len(X)) > 1) * 1.0
    tracemalloc.start()
    sw.fit(X, y, loss=loss)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        peak < 0.15 * X.nbytes + 8e6 * sw.data.threads.count()
    )  # each thread holds a block or two


def test_fits_in_several_threads_leave_blas_as_it_was(small_blocks):
    X, y = draw("logistic", 2000)
    results = []
    with threadpool_limits(2):
        before = [library["num_threads"] for library in threadpool_info()]
        threads = [
            threading.Thread(target=lambda: results.append(sw.fit(X, y).coef)) for _ in range(6)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert [library["num_threads"] for library in threadpool_info()] == before
    assert_array_equal(results, [sw.fit(X, y).coef] * 6)


X3, Y3 = [[1.0, 2], [2, 1], [3, 5]], [1.0, 2, 4]


@pytest.mark.parametrize(
    ("data", "y", "options", "message"),
    [
        ([], [], {}, "empty"),
        (X3, [1, 2], {}, "3 rows but y has 2"),
        ([[1, 2], [3]], [1, 2], {}, "not all of one length"),
        ([[1, 2], [3, np.nan], [4, 5]], Y3, {}, "row 1, column 1 of X is NaN"),
        ([[1, 2], [3, 4], [np.inf, 5]], [0, 1, 0], {}, "row 2, column 0 of X is inf"),
        (
            sparse.csr_array([[1, 0], [0, np.nan], [4, 5]]),
            Y3,
            {"loss": "absolute"},
            "row 1, column 1",
        ),
        ([[1, 2], [3, None], [4, 5]], Y3, {}, "row 1.*is NaN"),
        (X3, [1, np.nan, 2], {}, 'row 1: "y" is NaN'),
        ({"a": [1, np.inf, 2], "y": Y3}, None, {}, 'row 1: "a" is inf'),
        ([1e200, 2e200, 4e200], Y3, {}, "too large"),
        ([1e-200, 2e-200, 4e-200], Y3, {}, "too small"),
        (X3, Y3, {"folds": 3}, "only where test"),
        (X3, Y3, {"loss": "huber", "se": "classical"}, "only robust"),
        (X3, [1j, 2, 3], {}, "complex"),
        (X3, np.zeros((3, 2, 2)), {}, "shape"),
        (X3, ["a", "a", "a"], {}, "only one class"),
        (X3, [1, 1, 1], {}, "only one class"),
        (X3, [0, 1, 2], {"loss": "logistic"}, "softmax"),
        (X3, ["a", "b", "a"], {"loss": "squared"}, "needs numbers"),
        (X3, [1, -1, 2], {"loss": "poisson"}, "row 1.*never negative"),
        (X3, [0, 0, 0], {"loss": "poisson"}, "0 in every row"),
        (X3, Y3, {"weights": [1, -1, 1]}, "row 1: the weight is -1"),
        (X3, Y3, {"weights": [0, 0, 0]}, "weights or counts are zero"),
        (X3, Y3, {"class_weight": "balanced"}, "needs a target with classes"),
        (X3, [0, 1, 0], {"class_weight": {2: 1}}, "not a class"),
        (X3, Y3, {"loss": "sqaured"}, 'Did you mean "squared"'),
        (X3, Y3, {"se": "wild"}, "Choose from"),
        (X3, Y3, {"test": 1}, "above 0 and below 1"),
        (X3, Y3, {"penalty": "l2"}, "sw.Ridge"),
        ({"price": Y3, "size": Y3}, None, {"target": "prise"}, 'Did you mean "price"'),
        ({"price": Y3, "size": Y3}, None, {"features": ["size"]}, "cannot also be an input"),
        ("no-such-file.csv", None, {"loss": "absolute", "se": "classical"}, "only robust"),
        (np.arange(2002), np.arange(2002), {"loss": "softmax"}, "more than 1,000 classes"),
    ],
)
def test_bad_input_gets_a_clear_error(data, y, options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(data, y, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: sw.Ridge(-1),
        lambda: sw.Lasso("auto"),
        lambda: sw.ElasticNet(1, 2),
        lambda: sw.Quantile(1),
        lambda: sw.Huber(0),
        lambda: sw.Exact(0),
        lambda: sw.Descent(lr=float("nan")),
        lambda: sw.Descent(epochs=1.5),
        lambda: sw.Descent(optimizer="adam", momentum=0.9),
    ],
)
def test_bad_settings_are_refused_where_they_are_made(make):
    with pytest.raises(sw.InputError):
        make()


def test_a_missed_tolerance_raises_with_the_last_model(monkeypatch):
    monkeypatch.setattr("slopewise.solve.loop.MAX_STEPS", 2)
    with pytest.raises(sw.FitError, match="could not be shown") as caught:
        sw.fit(*draw("logistic"), penalty=sw.Ridge(1e-3))
    assert (caught.value.model.status, caught.value.model.gap) == ("stopped", 1)


@pytest.mark.parametrize("loss", [*LOSSES[:5]], ids=str)
@pytest.mark.parametrize("y", [[7] * 5, [1, 3, 9, 27, 81], [1.1, 1.3, 1.5, 1.7, 1.9]])
def test_constant_targets_and_perfect_fits_save_and_claim_nothing(loss, y, tmp_path):
    x = np.arange(5)
    sw.fit(np.column_stack([x, x % 3]), y, loss=loss).save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    assert (model.status, model.cost >= 0) == ("converged", True)
    assert model.p_values is None or not model.p_values[1] < 0.01 or model.cost > 1e-9


def test_no_usable_column_and_no_intercept():
    model = sw.fit([0, 0, 0], list("abc"), intercept=False)
    assert_allclose(model.predict_proba([1]), [[1 / 3] * 3])


def test_an_index_in_another_order_is_refused():
    table = pd.DataFrame({"x": [1, 2, 3], "y": [2, 4, 6]})
    with pytest.raises(sw.InputError, match="different orders"):
        sw.fit(table[["x"]][::-1], table.y)


def test_weights_may_be_computed_from_an_input():
    X, y = draw("squared")
    frame = pd.DataFrame(X, columns=list("abcd"))
    weights = frame.a**2
    assert_allclose(sw.fit(frame, y, weights=weights).coef, sw.fit(X, y, weights=X[:, 0] ** 2).coef)


def test_a_categorical_column_that_is_not_used_is_refused():
    with pytest.raises(sw.InputError, match='categorical names "b"'):
        sw.fit({"a": [1, 2, 3], "b": [1, 1, 2], "y": [1, 2, 4]}, features="a", categorical="b")


def test_a_target_computed_from_some_columns_is_pointed_out():
    X, _ = draw("squared")
    assert 'combination of "x1", "x3"' in sw.fit(X, X[:, 0] + X[:, 2]).notes[0]
    assert not sw.fit(X, X.sum(axis=1)).notes
