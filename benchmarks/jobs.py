"""The wide timing's second half: errors, effects, curves, explanations and cross-validation, on a
table with text columns. Each job gives its own keywords, and its peers get the form they like best.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import peers
import polars as pl
import statsmodels.api as sm
import synthetic
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import slopewise as sw
from slopewise.sklearn import Classifier, Regressor

ROWS = [200, 10_000, 200_000]
NUMBERS = [f"x{j}" for j in range(8)]
PLAIN = " + ".join(NUMBERS)
KINDS = {"squared": "OLS", "logistic": "Logit", "poisson": "Poisson"}
FAMILIES = {"squared": "gaussian", "logistic": "binomial", "poisson": "poisson"}


def table(loss, rows):
    """Heavy-tailed numbers, of which one bends, with firms of skewed sizes, regions and days."""
    X, signal, draw = synthetic.columns(rows, len(NUMBERS), seed=78, tails=5)
    firm = (rows // 20 * draw.random(rows) ** 2).astype(int)
    region = draw.integers(0, 6, rows)
    score = signal(strength=0.6) + np.sin((X[:, 0] - X[:, 0].mean()) / X[:, 0].std()) / 2
    score += draw.normal(0, 0.4, rows // 20)[firm] + region / 10
    y = score + draw.standard_t(5, rows)
    if loss != "squared":
        counts = draw.poisson(np.exp(np.minimum(score, 5)))
        y = counts if loss == "poisson" else 1 * (score + draw.logistic(size=rows) > 0)
    frame = pd.DataFrame(X, columns=NUMBERS)
    return frame.assign(firm=firm, region=region, day=np.arange(rows) // 2, y=y)


def spelt(frame):
    return frame.assign(firm=frame.firm.map("f{}".format), region=frame.region.map("r{}".format))


def arrays(frame):
    return frame[NUMBERS].to_numpy().copy(), frame.y.to_numpy()


def errors(loss, frame, ours, fixest, **settings):
    fit = partial(peers.statsmodels, KINDS[loss], *arrays(frame), disp=0, **settings)
    rivals = peers.fixest(frame, f"y ~ {PLAIN}", loss, fixest) if fixest else {}
    return {"features": NUMBERS} | ours, rivals | {"statsmodels": [fit]}


def robust(loss, frame):
    return errors(loss, frame, {"se": "robust"}, '"hetero"', cov_type="HC1")


def hc3(loss, frame):
    return errors(loss, frame, {"se": "HC3"}, None, cov_type="HC3")


def clustered(loss, frame):
    groups = {"groups": frame.firm.to_numpy()}
    return errors(loss, frame, {"cluster": "firm"}, "~firm", cov_type="cluster", cov_kwds=groups)


def serial(loss, frame):
    lag = int(1.3 * np.sqrt(len(frame) / 2))
    return errors(
        loss, frame, {"time": "day"}, f"DK({lag}) ~ day", cov_type="hac-groupsum",
        cov_kwds={"time": frame.day.to_numpy(), "maxlags": min(lag, 100)},
    )  # fmt: skip


def absorbed(loss, frame):
    rival = peers.fixest(frame, f"y ~ {PLAIN} | firm + region", loss, "~firm")
    return {"features": NUMBERS, "absorb": ["firm", "region"], "cluster": "firm"}, rival


def curves(loss, frame):
    smooths = " + ".join(f's({name}, bs = "cr")' for name in NUMBERS[:4])
    formula = f'y ~ {smooths} + s(region, bs = "re")'
    call = f"bam({formula}, {FAMILIES[loss]}, data, discrete = TRUE, nthreads = 2)"
    rival = partial(peers.in_r, frame, "library(mgcv); data$region <- factor(data$region)", call)
    terms = [*(f"curve({name})" for name in NUMBERS[:4]), "pool(region)"]
    return {"features": [*NUMBERS[:4], "region"], "terms": terms}, {"mgcv bam": [rival]}


def selected(penalty, loss, frame):
    setup = f"library(glmnet); y <- data$y; X <- as.matrix(data[1:{len(NUMBERS)}])"
    call = f'cv.glmnet(X, y, nfolds = 5, family = "{FAMILIES[loss]}", alpha = {penalty.l1_ratio})'
    call = f"list(coefficients = {call}$lambda.min)"
    rivals = {"glmnet": [partial(peers.in_r, frame, setup, call)]}
    scaled = partial(peers.fitted, X=arrays(frame)[0], y=frame.y.to_numpy(), scaled=True)
    if loss == "squared":
        make = linear_model.LassoCV if penalty.l1_ratio else linear_model.RidgeCV
        grid = {} if penalty.l1_ratio else {"alphas": np.logspace(-2, 6, 50)}
        rivals["scikit-learn"] = [partial(scaled, make, **grid)]
    elif loss == "logistic" and not penalty.l1_ratio:
        make = linear_model.LogisticRegressionCV
        rivals["scikit-learn"] = [partial(scaled, make, scoring="neg_log_loss")]
    return {"features": NUMBERS, "penalty": penalty, "se": None}, rivals


def linear(loss):
    if loss == "squared":
        return linear_model.Ridge(alpha=0, solver="cholesky")
    return linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky")


def out_of_fold(loss, frame):
    def rival(X, y):
        return cross_val_predict(linear(loss), X, y), linear(loss).fit(X, y)

    rivals = {"scikit-learn": [partial(rival, *arrays(frame))]}
    return {"features": NUMBERS, "test": "cv", "se": None}, rivals


def effects(loss, frame):
    X, y = arrays(frame)
    result = getattr(sm, KINDS[loss])(y, sm.add_constant(X)).fit(disp=0)
    return {"features": NUMBERS}, {"statsmodels": [result.get_margeff]}, "effects"


def explained(loss, frame):
    """The peer has as many trees as it takes to be about as accurate."""
    import lightgbm

    X = frame[[*NUMBERS, "region"]].astype({"region": "category"})
    make = lightgbm.LGBMRegressor if loss == "squared" else lightgbm.LGBMClassifier
    peer = make(num_leaves=8, n_estimators=50, verbose=-1).fit(X, frame.y)
    rival = partial(peer.predict, X, pred_contrib=True)
    return {"features": list(X), "terms": "auto"}, {"LightGBM": [rival]}, "explain"


def predicted(loss, frame):
    X = spelt(frame)[[*NUMBERS, "region"]]
    levels = OneHotEncoder(drop="first", sparse_output=False), ["region"]
    peer = make_pipeline(make_column_transformer(levels, remainder="passthrough"), linear(loss))
    rival = partial(peer.fit(X, frame.y).predict, X)
    return {"features": list(X)}, {"scikit-learn pipeline": [rival]}, "predict"


TWO, THREE = ["squared", "logistic"], ["squared", "logistic", "poisson"]
JOBS = {
    "robust": (robust, THREE),
    "HC3": (hc3, ["squared"]),
    "clustered": (clustered, THREE),
    "serial": (serial, ["squared"]),
    "absorbed": (absorbed, THREE),
    "curves": (curves, THREE),
    "ridge-cv": (partial(selected, sw.Ridge("cv")), THREE),
    "lasso-cv": (partial(selected, sw.Lasso("cv")), THREE),
    "out-of-fold": (out_of_fold, TWO),
    "effects": (effects, ["logistic", "poisson"]),
    "explain": (explained, TWO),
    "predict": (predicted, TWO),
}


def interfaces(loss, frame, options, method):
    """Those that can say the job: an estimator has no clusters, and an array no text."""
    frames = {"pandas": spelt(frame), "polars": pl.from_pandas(spelt(frame))}
    fit, (X, y) = partial(sw.fit, loss=loss, **options), arrays(frame)
    rest = {name: value for name, value in options.items() if name != "features"}
    plain = options["features"] == NUMBERS and "absorb" not in options
    beside = {name: frame[rest[name]].to_numpy() for name in {"cluster", "time"} & set(rest)}
    on_arrays = partial(sw.fit, X, y, loss=loss, **rest | beside)
    if method:
        call = getattr(fit(frames["pandas"], target="y"), method)
        ways = {name: partial(call, one) for name, one in frames.items()}
        return ways | ({"arrays": partial(getattr(on_arrays(), method), X)} if plain else {})
    ways = {name: partial(fit, one, target="y") for name, one in frames.items()}
    if set(rest) <= {"se", "penalty", "terms"}:
        penalty = rest.pop("penalty", None)
        rest |= {"alpha": "cv", "l1_ratio": penalty.l1_ratio} if penalty else {}
        estimator = (Classifier if loss == "logistic" else Regressor)(loss, **rest)
        given = X if plain else frames["pandas"][options["features"]]
        ways["estimator"] = partial(estimator.fit, given, y)
    return ways | ({"arrays": on_arrays} if plain else {})


def whole_processes(loss, frame, options, method):
    """The command line's time, and what a script takes to import and read before its own work."""
    words = ["--loss", loss, "-t", "y"]
    for name, value in options.items():
        name, value = (value.name, "cv") if name == "penalty" else (name, value or "none")
        for one in value if isinstance(value, list) else [value]:
            words += [f"--{name}", one]
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, check=True, capture_output=True, cwd=folder)
        pl.from_pandas(spelt(frame)).write_csv(Path(folder, "t.csv"), float_precision=5)
        command = [sys.executable, "-m", "slopewise", "fit", "t.csv", *words]
        if method:
            run([*command, "-o", "m.json"])
            command[3:] = "predict", "m.json", "t.csv", "-o", "p.parquet"
            command += ["--explain"] * (method == "explain")
        script = "import polars, sklearn.linear_model; polars.read_csv('t.csv').to_numpy()"
        return [
            harness.timed(partial(run, one))[0] for one in (command, [sys.executable, "-c", script])
        ]


def cells(name, loss, rows):
    """For each interface: our time, the fastest peer, and its time."""
    frame = table(loss, rows)
    options, rivals, method = (*JOBS[name][0](loss, frame), None)[:3]
    ways, each = interfaces(loss, frame, options, method), 5 if rows <= 10_000 else 1
    peer = harness.fastest_peer(harness.Contest(ways["pandas"], rivals, calls=each))
    calls = [(call, None) for call in ways.values()]
    *times, theirs = harness.beside(calls, peer, each)
    for way, seconds in zip(ways, times, strict=True):
        yield way, seconds, peer.name, theirs
    if method != "effects":
        seconds, before = whole_processes(loss, frame, options, method)
        yield "command line", seconds, f"a script with {peer.name}", before + theirs
