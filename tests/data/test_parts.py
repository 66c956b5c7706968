"""Memory, a stream and a Dask cluster give one answer."""

import io
import json
import os
import tempfile
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import dask.multiprocessing
import numpy as np
import pandas as pd
import pytest
from dask.local import SynchronousExecutor
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from problems import COMBINATIONS, draw

import slopewise as sw
from slopewise import progress


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def scheduler(request):
    """Dask's scheduler for processes, which pickles every task and result as a cluster does. It
    runs them here, without a cluster's wait for each pass, unless the test asks for "cluster"."""
    if getattr(request, "param", None) == "cluster":
        chosen = request.getfixturevalue("client")
    else:
        chosen = partial(dask.multiprocessing.get, pool=SynchronousExecutor())
    with dask.config.set(scheduler=chosen):
        yield


def table(loss, rows=400):
    X, y = draw(loss, rows, 3)
    data = pd.DataFrame(X, columns=list("abc")).assign(k=np.resize(list("uvw"), rows), y=y)
    data.loc[::7, "b"] = np.nan
    data.loc[rows - 31 :, "k"] = "only at the end"
    return data


def objective(model):
    penalty, size = model.penalty, np.abs(model.coef * model.spread)
    if penalty is None:
        return model.cost
    scaled = np.sum(penalty.l1_ratio * size + (1 - penalty.l1_ratio) / 2 * size**2)
    return model.cost + penalty.alpha * (1 + (model.loss == "squared")) * scaled


CASES = [(loss, {"penalty": penalty}, 400, "here") for loss, penalty in COMBINATIONS]
CASES += [(loss, {}, 40_000, "here") for loss in ("logistic", "absolute")]
CASES += [(loss, {}, 400, "cluster") for loss in ("squared", "absolute", "softmax")]
CASES += [
    ("squared", {"penalty": sw.Lasso("cv"), "test": 0.2}, 400, "cluster"),
    ("softmax", {"solver": sw.Descent(epochs=5), "class_weight": "balanced"}, 400, "cluster"),
]


@pytest.mark.parametrize(
    ("loss", "options", "rows", "scheduler"), CASES, indirect=["scheduler"], ids=str
)
def test_memory_stream_and_cluster_agree(
    loss, options, rows, scheduler, streamed, tmp_path, monkeypatch
):
    monkeypatch.setattr("slopewise.readers.formats.text.CHUNK_BYTES", 15 * rows)  # five or six
    data = table(loss, rows)
    data.to_csv(tmp_path / "table.csv", index=False)
    expected = sw.fit(data, loss=loss, **options)
    for source in (tmp_path / "table.csv", dd.from_pandas(data, npartitions=3)):
        model = sw.fit(source, loss=loss, **options)
        assert (model.features, model.rows) == (expected.features, expected.rows)
        assert objective(model) == pytest.approx(objective(expected), rel=1e-8)
        for key in {"mae", "auc", "accuracy"} & set(model.metrics):
            assert model.metrics[key] == pytest.approx(expected.metrics[key], rel=1e-3)
        if expected.std_err is not None:
            assert_allclose(model.std_err, expected.std_err, rtol=1e-6)


def test_partitions_may_be_empty_or_of_one_class(client):
    X, y = np.arange(7.0)[:, None], np.array([7, 7, 7, 30, 30, 100, 7])
    chunks = (3, 0, 2, 2)
    options = {"loss": "softmax", "penalty": sw.Ridge(0.1)}
    model = sw.fit(da.from_array(X, (chunks, 1)), da.from_array(y, (chunks,)), **options)
    assert model.classes == [7, 30, 100]
    assert_allclose(model.parameters, sw.fit(X, y, **options).parameters)
    frame = dd.from_pandas(
        pd.DataFrame({"x": X[:, 0], "k": list("aaabbab"), "y": y.astype(str)}), npartitions=4
    )
    assert sw.fit(frame[frame.x > 1.5], **options).rows == 5


def test_predictions_on_dask_are_lazy(client):
    X, y = draw("logistic")
    model, data = sw.fit(X, y), table("softmax")
    assert_allclose(
        model.predict_proba(da.from_array(X, (64, 2))).compute(), model.predict_proba(X)
    )
    assert model.evaluate(da.from_array(X, 64), y)["accuracy"] == model.metrics["accuracy"]
    assert model.predict(da.from_array(X).map_blocks(lambda block: 1 / 0, meta=X[:0])).shape == (
        200,
    )
    model = sw.fit(data, loss="softmax")
    assert (
        model.predict(dd.from_pandas(data, npartitions=3)).compute() == model.predict(data)
    ).all()


def test_what_cannot_run_on_a_cluster_is_refused_by_name(client):
    X, y = draw("squared")
    with pytest.raises(sw.InputError, match="batch_size"):
        sw.fit(da.from_array(X, 50), y, solver=sw.Descent(batch_size=5))
    X[170, 1] = np.nan
    with pytest.raises(sw.InputError, match="partition 3, row 20, column 1"):
        sw.fit(da.from_array(X, 50), y)


def test_the_command_line_on_a_scheduler(client, tmp_path, run):
    data = table("logistic")
    for number, start in enumerate((0, 150, 300)):
        data[start : start + 150].to_parquet(tmp_path / f"{number}.parquet", index=False)
    printed = run(
        "fit", tmp_path / "*.parquet", "--scheduler", client.scheduler.address, "--json"
    ).out
    assert_allclose(json.loads(printed)["coef"], sw.fit(data).coef)


def test_a_worker_killed_in_mid_fit_changes_nothing(client):
    X, y = draw("logistic", 2000)
    data, steps = (da.from_array(X, (250, -1)), da.from_array(y, 250)), []
    expected, victims = sw.fit(*data), list(client.run(os.getpid).values())

    def kill(news):
        steps.extend([1] * ("gap" in news))
        if len(steps) == 2 and len(victims) == 2:
            os.kill(victims.pop(), 9)

    with client.as_current(), progress.listening(kill):
        assert (sw.fit(*data).parameters == expected.parameters).all()
    assert len(victims) == 1


def test_mini_batches_run_across_the_parts_of_a_stream(tmp_path, streamed):
    data, solver = table("squared"), sw.Descent(epochs=3, batch_size=32, shuffle=False)
    data.to_csv(tmp_path / "table.csv", index=False)
    assert_allclose(
        sw.fit(tmp_path / "table.csv", solver=solver).coef, sw.fit(data, solver=solver).coef
    )
    assert sw.fit(tmp_path / "table.csv", solver=sw.Descent(epochs=60, batch_size=32)).gap < 0.01


def test_a_memory_mapped_array(tmp_path, small_blocks):
    X, y = draw("logistic")
    np.save(tmp_path / "X.npy", X)
    assert_allclose(sw.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y).coef, sw.fit(X, y).coef)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_gets_a_clear_error(write, streamed, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: io.FileIO("/dev/full", "r+"))
    with pytest.raises(sw.InputError, match=r"No space left.*TMPDIR"):
        sw.fit(write("x,y\n1,2\n2,4\n"))


@pytest.mark.parametrize(
    ("options", "scheduler"),
    [
        ({"cluster": ["g", "k"], "weights": "w"}, "here"),
        ({"time": "g", "counts": "w", "test": 0.2}, "here"),
        ({"cluster": "g", "counts": "w", "test": "cv"}, "here"),
        ({"cluster": "g", "absorb": ["g", "w"], "test": 0.2}, "cluster"),
    ],
    indirect=["scheduler"],
    ids=str,
)
def test_analyses_agree_too(options, scheduler, streamed, tmp_path):
    data = table("poisson").assign(g=np.arange(400) * 7 % 31, w=np.arange(400) % 4)
    data.to_csv(tmp_path / "table.csv", index=False)
    options = options | {"formula": "y ~ a * k + b", "loss": "poisson"}
    expected = sw.fit(data, **options)
    calls = ["effects"]
    if "absorb" not in options:
        calls.append("diagnose")
    for source in (tmp_path / "table.csv", dd.from_pandas(data, npartitions=3)):
        model = sw.fit(source, **options)
        assert_allclose(model.covariance, expected.covariance, 1e-5, 1e-12)
        assert model.test_metrics == pytest.approx(expected.test_metrics)
        for call in calls:
            ours, theirs = getattr(model, call)(source), getattr(expected, call)(data)
            assert_allclose(ours[:, 1:].to_numpy(), theirs[:, 1:].to_numpy(), 1e-5, 1e-9)


@pytest.mark.parametrize("loss", ["squared", "softmax"])
def test_automatic_terms_agree_too(loss, scheduler, streamed, tmp_path):
    data = table(loss)
    data.to_csv(tmp_path / "table.csv", index=False)
    expected = sw.fit(data, terms="auto", loss=loss)
    for source in (tmp_path / "table.csv", dd.from_pandas(data, npartitions=3)):
        model = sw.fit(source, terms="auto", loss=loss)
        assert model.formula == expected.formula
        assert_allclose(model.parameters, expected.parameters, atol=1e-3)
