"""Weights, counts, clusters and times."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from problems import LOSSES, draw

import slopewise as sw

OPTIONS = [
    {},
    {"test": 0.3},
    {"test": "cv"},
    {"penalty": sw.Lasso("cv")},
    {"cluster": "g", "test": 0.2},
    {"time": "g", "drop": "g", "penalty": sw.Ridge("cv"), "test": "cv", "folds": 3},
]


def table_for(loss, seed, rows=150):
    (X, y), rng = draw(loss, rows, 2, seed), np.random.default_rng(seed)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(k=rng.choice(list("uvw"), rows))
    table.loc[::6, "b"] = np.nan
    return table.assign(g=rng.integers(0, 30, rows), y=y), rng


def same(first, second, rtol=1e-5):
    assert (first.features, first.rows, first.status) == (
        second.features,
        second.rows,
        second.status,
    )
    assert_allclose(first.parameters, second.parameters, rtol, 1e-6)
    if first.inference or second.inference:
        assert_allclose(first.inference.std_err, second.inference.std_err, 10 * rtol)
        assert_allclose(first.p_values, second.p_values, 1e-3, 1e-9)
    for ours, theirs in (first.metrics, second.metrics), (first.test_metrics, second.test_metrics):
        for key in {"rows", "rmse", "r2", "auc", "log_loss"} & set(ours or ()):
            assert ours[key] == pytest.approx(theirs[key], rel=10 * rtol, abs=1e-6)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_counts_equal_the_written_out_table(loss, options):
    if getattr(loss, "name", loss) in ("absolute", "quantile") and options:
        options = options | {"penalty": sw.Ridge(0.01), "folds": 5}  # or ties leave it a choice
    table, rng = table_for(loss, len(options))
    counts = rng.integers(0, 5, len(table))
    written = table.loc[table.index.repeat(counts)]
    same(sw.fit(table, loss=loss, counts=counts, **options), sw.fit(written, loss=loss, **options))


@pytest.mark.parametrize("options", [*OPTIONS, {"se": "robust"}], ids=str)
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_the_scale_of_weights_changes_nothing(loss, options):
    table, rng = table_for(loss, 7)
    weights = rng.integers(1, 9, len(table))
    same(
        *(sw.fit(table, loss=loss, weights=weights * scale, **options) for scale in (1000, 0.0037))
    )


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "gamma"])
def test_classical_errors_with_weights_estimate_the_dispersion(loss):
    X, y = draw(loss)
    weights = np.random.default_rng(0).integers(500, 3000, len(y))
    families = sm.families
    family = {"logistic": families.Binomial(), "poisson": families.Poisson()}.get(
        loss, families.Gamma(families.links.Log()) if loss == "gamma" else families.Gaussian()
    )
    peer = sm.GLM(y, sm.add_constant(X), family, var_weights=weights).fit(tol=1e-13)
    model = sw.fit(X, y, loss=loss, weights=weights, se="classical")
    dispersion = peer.pearson_chi2 / peer.df_resid
    assert_allclose(model.covariance, peer.cov_params() / peer.scale * dispersion, 1e-5)


PEERS = {"squared": sm.OLS, "logistic": sm.Logit, "poisson": sm.Poisson}


@pytest.mark.parametrize("clusters", [20, 1500])
@pytest.mark.parametrize("loss", PEERS)
def test_clustered_errors(loss, clusters, small_blocks):
    X, y = draw(loss, 3000)
    groups = np.random.default_rng(0).integers(0, clusters, 3000) * 7
    peer = PEERS[loss](y, sm.add_constant(X)).fit(
        cov_type="cluster", cov_kwds={"groups": groups}, use_t=True, disp=0
    )
    for cluster in groups, groups * 1e9, [f"firm {group}" for group in groups]:
        model = sw.fit(X, y, loss=loss, cluster=cluster)
        assert_allclose(model.std_err, peer.bse[1:], 1e-6)
        assert_allclose(model.p_values, peer.pvalues[1:], 1e-4)


def test_two_ways_of_clustering():
    X, y = draw("squared", 900)
    first, second = np.random.default_rng(0).integers(0, [[25], [40]], (2, 900))
    plain = sm.OLS(y, sm.add_constant(X))
    each = [
        plain.fit(
            cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}
        ).cov_params()
        for groups in (first, second, 40 * first + second)
    ]
    expected = (each[0] + each[1] - each[2]) * 25 / 24 * 899 / 895
    table = pd.DataFrame(X).assign(f=first, s=second, y=y)
    assert_allclose(sw.fit(table, cluster=["f", "s"]).covariance, expected)
    assert_allclose(sw.fit(X, y, cluster=[first, second]).covariance, expected)
    assert sw.fit(table, cluster="f:s").inference.groups == (len({*(40 * first + second)}),)


def test_serial_errors_are_those_of_the_sums_for_each_time():
    X, y = draw("squared", 800)
    time = np.arange(800) % 100
    model = sw.fit(X, y, time=np.datetime64("2020-01-01") + time)
    settings = {"time": time, "maxlags": model.inference.lag, "use_correction": "hac"}
    peer = sm.OLS(y, sm.add_constant(X)).fit(cov_type="hac-groupsum", cov_kwds=settings)
    assert_allclose(model.covariance, peer.cov_params())


def test_out_of_fold_scores_are_those_of_fits_without_each_cluster():
    table, _ = table_for("squared", 0)
    table["g"] %= 4
    errors = [
        sw.fit(table[table.g != g], drop="g").predict(table[table.g == g]) - table.y[table.g == g]
        for g in range(4)
    ]
    model = sw.fit(table, cluster="g", test="cv", folds=4)
    assert model.test_metrics["mse"] == pytest.approx(np.mean(np.concatenate(errors) ** 2))
    assert_allclose(model.coef, sw.fit(table, drop="g").coef)


def test_a_table_as_the_test(tmp_path, run):
    table, _ = table_for("logistic", 0)
    train, test = table[:100], table[100:]
    model = sw.fit(train, test=test)
    assert model.test_metrics == sw.fit(train).evaluate(test)
    X, y = draw("squared")
    assert sw.fit(X[:150], y[:150], test=(X[150:], y[150:])).test_metrics["rows"] == 50
    for name, rows in ("train", train), ("test", test):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    printed = run("fit", tmp_path / "train.csv", "--test", tmp_path / "test.csv").out
    assert "50 rows of the test table" in printed


def test_the_targets_baseline():
    X, y = draw("softmax")
    plain = sw.fit({"x": X[:, 0], "y": y}, loss="softmax")
    model = sw.fit({"x": X[:, 0], "y": y}, loss="softmax", reference={"y": 2})
    assert model.classes == [2, 0, 1]
    peer = sm.MNLogit((y + 1) % 3, sm.add_constant(X[:, 0])).fit(disp=0)
    assert_allclose([model.coef[1:, 0], model.std_err[1:, 0]], [peer.params[1], peer.bse[1]], 1e-6)
    assert model.cost == pytest.approx(plain.cost)
    two = {"x": X[:, 0], "y": np.where(y == 1, "yes", "no")}
    assert_allclose(sw.fit(two, reference={"y": "yes"}).coef, -sw.fit(two).coef)


SMALL = {
    "x": [1, 2, 3, 4],
    "g": [1] * 4,
    "n": [3, 4, 5, 6],
    "t": list("abab"),
    "y": [0, 0.5, 0.4, 1],
}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "g"}, "only one cluster"),
        ({"cluster": ["x", "n", "t"]}, "one or two columns"),
        ({"cluster": "t", "se": "HC3"}, "Leave out se or cluster"),
        ({"cluster": "y", "target": "y"}, "cannot also be"),
        ({"time": "t"}, "dates or numbers"),
        ({"counts": [1, 2.5, 1, 1]}, "row 1: the count is 2.5.*as weights"),
        ({"counts": [1, 1, -1, 1]}, "row 2: the count is -1"),
        ({"loss": "logistic"}, "holds shares.*counts"),
        ({"loss": "logistic", "counts": [3, 3, 5, 6]}, "row 1.*no whole number of successes"),
        ({"target": "x/n"}, 'needs counts="n"'),
        ({"target": "n/x", "counts": "x"}, "row 0.*no whole number"),
        ({"reference": {"y": 0}}, "no classes"),
        ({"test": 0.01}, "too few rows"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(SMALL, **options)
